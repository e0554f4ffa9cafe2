#include "engine/ops/ml/rows.h"

#include <stdlib.h>

bool op_require_features(const Tensor *x, Error *err)
{
    return x->dtype == DTYPE_F32 || x->dtype == DTYPE_F64 || x->dtype == DTYPE_I32 ||
           x->dtype == DTYPE_I64 ||
           error_set(err, ERR_UNSUPPORTED, "the input must be FP32, FP64, INT32 or INT64, not %s",
                     dtype_name(x->dtype));
}

bool op_require_rows(const Tensor *x, size_t least, size_t most, Error *err)
{
    if (!op_require_features(x, err) || !op_require_rank(x, "the input", 1, 2, err))
        return false;
    const size_t features = row_shape(x).features;
    return (features >= least && features <= most) ||
           error_set(err, ERR_INVALID, "a row has %zu features, but needs %s%zu", features,
                     least < most ? "at least " : "", least);
}

const Tensor *node_first_list(const Node *node, const char *const *names)
{
    for (; *names; names++) {
        const Attribute *attribute = node_attribute(node, *names);
        if (attribute && attribute->value.data && list_length(&attribute->value) > 0)
            return &attribute->value;
    }
    return NULL;
}

const void *node_require_list(const Node *node, const char *name, DType dtype, size_t count,
                              Error *err)
{
    static const max_align_t nothing;
    size_t given;
    const void *list = node_list(node, name, dtype, &given);
    if (given == count)
        return list ? list : &nothing;
    error_format(err, ERR_BAD_MODEL, "%s must have %zu elements of %s, not %zu", name, count,
                 dtype_name(dtype), given);
    return NULL;
}

void *node_add_params(Node *node, const Packer *packer, size_t size, Error *err)
{
    void *params = arena_alloc(packer->arena, 1, size, err);
    node->params = params;
    return params;
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

size_t sort_distinct(double *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || numbers[i] != numbers[kept - 1])
            numbers[kept++] = numbers[i];
    }
    return kept;
}
