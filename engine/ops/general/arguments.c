#include "engine/ops/general/arguments.h"

#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/numbers.h"

bool op_describe(Tensor *out, DType dtype, const Shape *shape, Error *err)
{
    size_t bytes;
    if (out)
        tensor_describe(out, dtype, shape);
    return !out || tensor_measure(out, &bytes, err);
}

bool op_require_numbers(const Tensor *tensor, const char *role, Error *err)
{
    return tensor->dtype != DTYPE_BYTES ||
           error_set(err, ERR_UNSUPPORTED, "%s must hold numbers, not BYTES", role);
}

bool op_require_indices(const Tensor *tensor, const char *role, Error *err)
{
    return tensor->dtype == DTYPE_I64 || tensor->dtype == DTYPE_I32 ||
           error_set(err, ERR_INVALID, "%s must be INT32 or INT64, not %s", role,
                     dtype_name(tensor->dtype));
}

bool op_require_rank(const Tensor *tensor, const char *role, int least, int most, Error *err)
{
    const int rank = tensor ? tensor->shape.rank : least;
    const char *bound = least == most ? "" : rank < least ? "at least " : "at most ";
    return !tensor || (rank >= least && rank <= most) ||
           error_set(err, ERR_INVALID, "%s is %s, but must have rank %s%d", role,
                     shape_text(&tensor->shape).text, bound, rank < least ? least : most);
}

bool op_require_alike(const OpPlan *plan, size_t first, Error *err)
{
    for (size_t i = first; i < plan->node->input_count; i++) {
        if (!plan->in[i])
            return error_set(err, ERR_BAD_MODEL, "input %zu is left out", i + 1);
        if (plan->in[i]->dtype != plan->in[first]->dtype)
            return error_set(err, ERR_INVALID, "the inputs must have one type, not %s and %s",
                             dtype_name(plan->in[first]->dtype), dtype_name(plan->in[i]->dtype));
    }
    return true;
}

bool op_require_room(size_t rank, Error *err)
{
    return rank <= MAX_RANK ||
           error_set(err, ERR_UNSUPPORTED, "the result has %zu dimensions, but the limit is %d",
                     rank, MAX_RANK);
}

void shape_append(Shape *shape, const Shape *from, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        shape->dims[shape->rank++] = from->dims[axis];
}

bool op_scalar(const OpPlan *plan, size_t input, const char *role, DType as, void *out, Error *err)
{
    const Tensor *tensor = op_input(plan, input);
    if (!tensor)
        return true;
    if (shape_count(&tensor->shape) != 1)
        return error_set(err, ERR_INVALID, "%s must be one value, not %s", role,
                         shape_text(&tensor->shape).text);
    if ((tensor->dtype == DTYPE_BYTES || as == DTYPE_BYTES) &&
        !op_require_dtype(tensor, role, as, err))
        return false;
    numbers_convert(plan->kernels, out, as, tensor->data, tensor->dtype, 1);
    return true;
}

const Tensor *op_list(const OpPlan *plan, size_t input, const char *name)
{
    const Tensor *tensor = op_input(plan, input);
    const Attribute *attribute = tensor ? NULL : node_attribute(plan->node, name);
    return attribute ? &attribute->value : tensor;
}

bool op_integers(const OpPlan *plan, size_t input, const char *name, Integers *out, Error *err)
{
    const Tensor *list = op_list(plan, input, name);
    *out = (Integers){.count = list ? shape_count(&list->shape) : 0, .is_given = list != NULL};
    if (list && !op_require_indices(list, name, err))
        return false;
    if (out->count > COUNT_OF(out->values))
        return error_set(err, ERR_INVALID, "%s has %zu values, too many for %d dimensions", name,
                         out->count, MAX_RANK);
    for (size_t i = 0; i < out->count; i++)
        out->values[i] = index_at(list, i);
    return true;
}

bool op_shape(const OpPlan *plan, size_t input, const char *name, Shape *out, Error *err)
{
    Integers dims;
    if (!op_integers(plan, input, name, &dims, err) || !op_require_room(dims.count, err))
        return false;
    if (!dims.is_given)
        return error_set(err, ERR_BAD_MODEL, "%s is missing", name);
    out->rank = (int)dims.count;
    memcpy(out->dims, dims.values, sizeof out->dims);
    return true;
}

bool op_resolve_axes(const Integers *given, int rank, Axes *out, Error *err)
{
    *out = (Axes){.is_given = given->is_given};
    for (size_t i = 0; i < (given->is_given ? given->count : (size_t)rank); i++) {
        int axis = (int)i;
        if (given->is_given && !op_resolve_axis(given->values[i], rank, &axis, err))
            return false;
        if (out->has[axis])
            return error_set(err, ERR_INVALID, "axis %d is named twice", axis);
        out->has[axis] = true;
        out->list[out->count++] = axis;
    }
    return true;
}

bool op_axes(const OpPlan *plan, size_t input, const char *name, Axes *out, Error *err)
{
    Integers given;
    return op_integers(plan, input, name, &given, err) &&
           op_resolve_axes(&given, plan->in[0]->shape.rank, out, err);
}

bool op_around(const Shape *shape, int64_t axis, Around *out, Error *err)
{
    if (!op_resolve_axis(axis, shape->rank, &out->axis, err))
        return false;
    out->outer = shape_span(shape, 0, out->axis);
    out->length = (size_t)shape->dims[out->axis];
    out->inner = shape_span(shape, out->axis + 1, shape->rank);
    return true;
}

bool op_require_floats(const OpPlan *plan, size_t first, size_t end, Error *err)
{
    for (size_t i = first; i < end; i++) {
        const Tensor *input = op_input(plan, i);
        if (input && input->dtype != DTYPE_F32)
            return error_set(err, ERR_UNSUPPORTED, "input %zu must be FP32, not %s", i + 1,
                             dtype_name(input->dtype));
    }
    return true;
}

bool op_require_shape(const Tensor *tensor, const char *role, Shape shape, Error *err)
{
    return !tensor || shape_equal(&tensor->shape, &shape) ||
           error_set(err, ERR_INVALID, "%s must be %s, not %s", role, shape_text(&shape).text,
                     shape_text(&tensor->shape).text);
}

bool op_require_depth(const Tensor *x, size_t depth, Error *err)
{
    return (x->shape.rank > 0 && dim(x, -1) == depth) ||
           error_set(err, ERR_INVALID, "the input is %s, but its last dimension must be %zu",
                     shape_text(&x->shape).text, depth);
}

bool op_require_channels(const Tensor *x, size_t channels, Error *err)
{
    return dim(x, -1) == channels ||
           error_set(err, ERR_INVALID, "the input must have %zu channels, not %zu", channels,
                     dim(x, -1));
}

size_t shared_reserve(OpPlan *plan, size_t bytes)
{
    const size_t offset = round_up(plan->shared_bytes, CACHE_LINE);
    plan->shared_bytes = offset + bytes;
    return offset;
}

bool shared_reserve_floats(OpPlan *plan, Shape shape, size_t *offset, Error *err)
{
    size_t bytes;
    if (!tensor_measure(&(Tensor){.dtype = DTYPE_F32, .shape = shape}, &bytes, err))
        return false;
    *offset = shared_reserve(plan, bytes);
    return true;
}

const float *broadcast_row(const Tensor *tensor, const Shape *to, size_t row, float *spare)
{
    const size_t length = (size_t)to->dims[to->rank - 1];
    const float *start = floats_of(tensor) + broadcast_index(&tensor->shape, to, row * length);
    if (tensor->shape.rank > 0 && dim(tensor, -1) == length)
        return start;
    for (size_t i = 0; i < length; i++)
        spare[i] = *start;
    return spare;
}
