/* The masks of ONNX Runtime's attention, whose form shows only in their shape. */
#include "engine/ops/fused.h"

static bool key_mask_configure(OpPlan *plan, Error *err)
{
    const Tensor *mask = plan->in[0];
    const Tensor *keys = plan->in[1];
    const Tensor *past = op_input(plan, 2);
    if (!op_require_indices(mask, "the mask", err) ||
        !op_require_rank(mask, "the mask", 1, 3, err) ||
        !op_require_rank(keys, "the keys", 3, 4, err) ||
        !op_require_rank(past, "the past", 4, 4, err))
        return false;
    const size_t batch = dim(keys, 0);
    const size_t length = dim(keys, -2) + (past ? dim(past, -2) : 0);
    const bool is_one_value = mask->shape.rank == 2 && dim(mask, 1) == 1;
    const bool fits = mask->shape.rank == 1
                          ? dim(mask, 0) == batch || dim(mask, 0) == 2 * batch
                          : is_one_value || (dim(mask, 0) == batch && dim(mask, -1) == length);
    if (!fits)
        return error_set(err, ERR_INVALID, "the mask is %s, but there are %zu rows of %zu keys",
                         shape_text(&mask->shape).text, batch, length);
    const Shape shape = {4, {batch, 1, mask->shape.rank == 3 ? dim(mask, 1) : 1, length}};
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    plan->phases[0] = (OpPhase){length ? count_lines(plan->out[0]) : 0, 2 * length};
    return true;
}

static bool is_open(const Tensor *mask, const Tensor *out, size_t row, size_t key)
{
    const size_t batch = dim(out, 0);
    if (mask->shape.rank > 1)
        return dim(mask, -1) == 1 || index_at(mask, row * dim(out, -1) + key) > 0;
    return (int64_t)key < index_at(mask, row) &&
           (dim(mask, 0) == batch || (int64_t)key >= index_at(mask, batch + row));
}

static void key_mask_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    const float closed = node_float(plan->node, "value", 0);
    for (size_t row = work->begin; row < work->end; row++) {
        float *scores = (float *)out->data + row * dim(out, -1);
        for (size_t key = 0; key < dim(out, -1); key++)
            scores[key] = is_open(plan->in[0], out, row, key) ? 0 : closed;
    }
}

const OpDef op_key_mask = {"KeyMask",          2, 3, 1, .configure = key_mask_configure,
                           .run = key_mask_run};
