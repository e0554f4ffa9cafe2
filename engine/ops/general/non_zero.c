#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"

/* Lists the positions in a block of the input that are not zero, and gives their count. */
static size_t find_non_zero(const OpPlan *plan, size_t first, size_t *positions)
{
    const Tensor *x = plan->in[0];
    const size_t n = size_min(BLOCK, shape_count(&x->shape) - first);
    Block block;
    const uint8_t *flags = numbers_read(plan->kernels, &block, DTYPE_BOOL, x, first, 1, n);
    size_t count = 0;
    for (size_t i = 0; i < n; count += flags[i++])
        positions[count] = first + i;
    return count;
}

static bool non_zero_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_numbers(x, "the input", err))
        return false;
    size_t positions[BLOCK];
    size_t count = 0;
    for (size_t first = 0; first < shape_count(&x->shape); first += BLOCK)
        count += find_non_zero(plan, first, positions);
    const Shape shape = shape_matrix((size_t)x->shape.rank, count);
    plan->phases[0].items = shape_count(&shape) > 0;
    return op_describe(plan->out[0], DTYPE_I64, &shape, err);
}

static void non_zero_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Shape shape = plan->in[0]->shape;
    const int last = shape.rank - 1;
    size_t positions[BLOCK] = {0};
    const size_t total = (size_t)plan->out[0]->shape.dims[1];
    int64_t *out = plan->out[0]->data;
    int64_t at[MAX_RANK] = {0};
    size_t previous = 0;
    for (size_t first = 0; first < shape_count(&shape); first += BLOCK) {
        const size_t count = find_non_zero(plan, first, positions);
        for (size_t i = 0; i < count; previous = positions[i++], out++) {
            at[last] += (int64_t)(positions[i] - previous);
            for (int axis = last; axis > 0 && at[axis] >= shape.dims[axis]; axis--) {
                at[axis - 1] += at[axis] / shape.dims[axis];
                at[axis] %= shape.dims[axis];
            }
            for (int axis = 0; axis <= last; axis++)
                out[axis * total] = at[axis];
        }
    }
}

const OpDef non_zero_ops[] = {
    {"NonZero", 1, 1, 1, .configure = non_zero_configure, .run = non_zero_run},
    {0},
};
