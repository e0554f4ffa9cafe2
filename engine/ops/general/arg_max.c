/* ArgMax and ArgMin. */
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/general/sort_keys.h"

typedef struct {
    Around around;
    uint64_t flip;
    bool prefers_last;
} Order;

static uint64_t read_keys(const OpPlan *plan, uint64_t *keys, size_t first, size_t step, size_t n)
{
    const uint64_t flip = OP_STATE(const Order, plan)->flip;
    return sort_keys_read(plan->kernels, keys, flip, plan->in[0], first, step, n);
}

static bool arg_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Order *order = OP_STATE(Order, plan);
    order->flip = *(const bool *)plan->node->op->variant ? 0 : SORT_DESCENDING;
    if (!op_require_numbers(plan->in[0], "the input", err) ||
        !op_around(from, node_int(plan->node, "axis", 0), &order->around, err))
        return false;
    const Around *around = &order->around;
    if (around->length == 0 && around->outer * around->inner > 0)
        return error_set(err, ERR_INVALID, "axis %d of %s is empty", around->axis,
                         shape_text(from).text);
    plan->crossed_axes = axis_bit(around->axis);
    order->prefers_last = node_int(plan->node, "select_last_index", 0);
    Shape shape = {0};
    shape_append(&shape, from, 0, around->axis);
    if (node_int(plan->node, "keepdims", 1))
        shape.dims[shape.rank++] = 1;
    shape_append(&shape, from, around->axis + 1, from->rank);
    plan->phases[0] = (OpPhase){around->outer * divide_up(around->inner, BLOCK),
                                2 * around->length * size_min(around->inner, BLOCK)};
    return op_describe(plan->out[0], DTYPE_I64, &shape, err);
}

static int64_t best_along(const OpPlan *plan, size_t line)
{
    const Order order = *OP_STATE(const Order, plan);
    const size_t length = order.around.length;
    uint64_t best = 0;
    size_t best_index = 0;
    for (size_t first = 0; first < length; first += BLOCK) {
        uint64_t keys[BLOCK];
        const size_t n = size_min(BLOCK, length - first);
        const uint64_t largest = read_keys(plan, keys, line * length + first, 1, n);
        if (largest < best || (largest == best && !order.prefers_last))
            continue;
        size_t i = order.prefers_last ? n - 1 : 0;
        while (keys[i] != largest)
            i = order.prefers_last ? i - 1 : i + 1;
        best = largest;
        best_index = first + i;
    }
    return (int64_t)best_index;
}

static void best_across(const OpPlan *plan, size_t outer, size_t column)
{
    const Order order = *OP_STATE(const Order, plan);
    const Around around = order.around;
    const size_t n = size_min(BLOCK, around.inner - column);
    int64_t *indices = (int64_t *)plan->out[0]->data + outer * around.inner + column;
    uint64_t best[BLOCK] = {0};
    memset(indices, 0, n * sizeof *indices);
    /* The one that is met last wins a tie. */
    for (size_t turn = 0; turn < around.length; turn++) {
        const int64_t index = (int64_t)(order.prefers_last ? turn : around.length - 1 - turn);
        uint64_t keys[BLOCK];
        read_keys(plan, keys, (outer * around.length + index) * around.inner + column, 1, n);
        plan->kernels->keep_best(best, indices, keys, n, index);
    }
}

static void arg_run(const OpPlan *plan, const OpWork *work)
{
    const size_t inner = OP_STATE(const Order, plan)->around.inner;
    const size_t blocks = divide_up(inner, BLOCK);
    for (size_t item = work->begin; item < work->end; item++) {
        if (inner == 1)
            ((int64_t *)plan->out[0]->data)[item] = best_along(plan, item);
        else
            best_across(plan, item / blocks, item % blocks * BLOCK);
    }
}

const OpDef arg_max_ops[] = {
    {"ArgMax", 1, 1, 1, &(const bool){true}, .configure = arg_configure, .run = arg_run},
    {"ArgMin", 1, 1, 1, &(const bool){false}, .configure = arg_configure, .run = arg_run},
    {0},
};
