#include "engine/ops/op.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

const Attribute *node_attribute(const Node *node, const char *name)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    }
    return NULL;
}

const void *node_list(const Node *node, const char *name, DType dtype, size_t *count)
{
    const Attribute *attribute = node_attribute(node, name);
    const bool usable = attribute && attribute->value.dtype == dtype;
    *count = usable ? shape_count(&attribute->value.shape) : 0;
    return usable ? attribute->value.data : NULL;
}

int64_t node_int(const Node *node, const char *name, int64_t fallback)
{
    size_t count;
    const int64_t *values = node_list(node, name, DTYPE_I64, &count);
    return count == 1 ? *values : fallback;
}

float node_float(const Node *node, const char *name, float fallback)
{
    size_t count;
    const float *values = node_list(node, name, DTYPE_F32, &count);
    return count == 1 ? *values : fallback;
}

const char *node_text(const Node *node, const char *name, const char *fallback)
{
    size_t count;
    const Bytes *values = node_list(node, name, DTYPE_BYTES, &count);
    return count == 1 ? values->data : fallback;
}

const int64_t *node_ints(const Node *node, const char *name, size_t *count)
{
    return node_list(node, name, DTYPE_I64, count);
}

void op_count_product(OpPlan *plan, size_t rows, const Packed *weights)
{
    plan->load.multiply_adds += rows * weights->depth * weights->columns;
    plan->load.in_bytes = weights->dtype == DTYPE_I8;
    plan->load.stored_bytes += packed_bytes(weights);
}

bool node_choice(const Node *node, const char *name, const char *const *choices, int *out,
                 Error *err)
{
    const char *text = node_text(node, name, choices[0]);
    for (*out = 0; choices[*out]; ++*out) {
        if (strcasecmp(text, choices[*out]) == 0)
            return true;
    }
    return error_set(err, ERR_UNSUPPORTED, "%s cannot be '%s'", name, text);
}

bool op_require_dtype(const Tensor *tensor, const char *role, DType dtype, Error *err)
{
    return tensor->dtype == dtype || error_set(err, ERR_UNSUPPORTED, "%s must be %s, not %s", role,
                                               dtype_name(dtype), dtype_name(tensor->dtype));
}

bool op_resolve_axis(int64_t axis, int rank, int *out, Error *err)
{
    if (axis < -rank || axis >= rank)
        return error_set(err, ERR_INVALID, "axis %" PRId64 " is out of range for rank %d", axis,
                         rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return true;
}
