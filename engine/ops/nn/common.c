#include "engine/ops/nn/common.h"

bool require_floats(const OpPlan *plan, size_t first, size_t end, Error *err)
{
    for (size_t i = first; i < end; i++) {
        const Tensor *input = op_input(plan, i);
        if (input && input->dtype != DTYPE_F32)
            return error_set(err, ERR_UNSUPPORTED, "input %zu must be FP32, not %s", i + 1,
                             dtype_name(input->dtype));
    }
    return true;
}

bool require_shape(const Tensor *tensor, const char *role, Shape shape, Error *err)
{
    return !tensor || shape_equal(&tensor->shape, &shape) ||
           error_set(err, ERR_INVALID, "%s must be %s, not %s", role, shape_text(&shape).text,
                     shape_text(&tensor->shape).text);
}

bool require_channels(const Tensor *x, size_t channels, Error *err)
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

size_t broadcast_index(const Shape *from, const Shape *to, size_t index)
{
    size_t found = 0;
    size_t stride = 1;
    for (int back = 1; back <= from->rank; back++) {
        const size_t length = (size_t)to->dims[to->rank - back];
        if (from->dims[from->rank - back] != 1) {
            found += index % length * stride;
            stride *= length;
        }
        index /= length;
    }
    return found;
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

bool broadcasts_to(const Shape *from, const Shape *to)
{
    bool fits = from->rank <= to->rank;
    for (int back = 1; back <= from->rank && fits; back++) {
        const int64_t length = from->dims[from->rank - back];
        fits = length == 1 || length == to->dims[to->rank - back];
    }
    return fits;
}
