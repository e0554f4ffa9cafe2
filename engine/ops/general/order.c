/* ArgMax, ArgMin and TopK. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/keys.h"
#include "engine/ops/general/numbers.h"

typedef struct {
    Around around;
    uint64_t flip;
    bool prefers_last;
    size_t k;
} Order;

static uint64_t read_keys(const OpPlan *plan, uint64_t *keys, size_t first, size_t step, size_t n)
{
    const uint64_t flip = OP_STATE(const Order, plan)->flip;
    return keys_read(plan->kernels, keys, flip, plan->in[0], first, step, n);
}

static bool configure_order(OpPlan *plan, int64_t axis, bool wants_largest, Error *err)
{
    Order *order = OP_STATE(Order, plan);
    *order = (Order){.flip = wants_largest ? 0 : KEYS_REVERSED};
    return op_require_numbers(plan->in[0], "the input", err) &&
           op_around(&plan->in[0]->shape, axis, &order->around, err);
}

static bool arg_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Order *order = OP_STATE(Order, plan);
    if (!configure_order(plan, node_int(plan->node, "axis", 0),
                         *(const bool *)plan->node->op->variant, err))
        return false;
    const Around *around = &order->around;
    if (around->length == 0 && around->outer * around->inner > 0)
        return error_set(err, ERR_INVALID, "axis %d of %s is empty", around->axis,
                         shape_text(from).text);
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

static bool arg_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const size_t inner = OP_STATE(const Order, plan)->around.inner;
    const size_t blocks = divide_up(inner, BLOCK);
    for (size_t item = work->begin; item < work->end; item++) {
        if (inner == 1)
            ((int64_t *)plan->out[0]->data)[item] = best_along(plan, item);
        else
            best_across(plan, item / blocks, item % blocks * BLOCK);
    }
    return true;
}

static bool top_k_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    Order *order = OP_STATE(Order, plan);
    int64_t k = node_int(plan->node, "k", -1);
    if (!configure_order(plan, node_int(plan->node, "axis", -1), node_int(plan->node, "largest", 1),
                         err) ||
        !op_scalar(plan, 1, "k", DTYPE_I64, &k, err))
        return false;
    const Around *around = &order->around;
    if (k < 0 || (size_t)k > around->length)
        return error_set(err, ERR_INVALID, "k is %" PRId64 ", but axis %d has %zu", k, around->axis,
                         around->length);
    order->k = (size_t)k;
    Shape shape = x->shape;
    shape.dims[around->axis] = k;
    if (shape_count(&shape) > 0) {
        plan->phases[0] = (OpPhase){around->outer * around->inner, 2 * around->length + 64 * k};
        plan->thread_bytes = order->k * sizeof(Keyed);
    }
    return op_describe(op_output(plan, 0), x->dtype, &shape, err) &&
           op_describe(op_output(plan, 1), DTYPE_I64, &shape, err);
}

static bool is_worse(Keyed a, Keyed b)
{
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

/* Puts a candidate at or below `hole`, in a heap whose top is its worst. */
static void sink(Keyed *heap, size_t count, size_t hole, Keyed candidate)
{
    for (size_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], candidate))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = candidate;
}

static void select_best(const OpPlan *plan, size_t start, Keyed *heap)
{
    const Order order = *OP_STATE(const Order, plan);
    const Around around = order.around;
    for (size_t first = 0; first < around.length; first += BLOCK) {
        uint64_t keys[BLOCK];
        const size_t n = size_min(BLOCK, around.length - first);
        const uint64_t largest =
            read_keys(plan, keys, start + first * around.inner, around.inner, n);
        size_t i = 0;
        for (; i < n && first + i < order.k; i++) /* the heap is built from its end */
            sink(heap, order.k, order.k - 1 - first - i, (Keyed){keys[i], first + i});
        for (; i < n && largest > heap[0].key; i++) {
            for (const uint64_t worst = heap[0].key; i < n && keys[i] <= worst;)
                i++;
            if (i < n)
                sink(heap, order.k, 0, (Keyed){keys[i], first + i});
        }
    }
}

static bool top_k_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const Order order = *OP_STATE(const Order, plan);
    const size_t inner = order.around.inner;
    const Tensor *values = op_output(plan, 0);
    const Tensor *indices = op_output(plan, 1);
    Keyed *heap = work->scratch;
    for (size_t line = work->begin; line < work->end; line++) {
        const size_t start = line / inner * order.around.length * inner + line % inner;
        const size_t out_start = line / inner * order.k * inner + line % inner;
        select_best(plan, start, heap);
        for (size_t rank = order.k; rank-- > 0; sink(heap, rank, 0, heap[rank])) {
            const size_t at = out_start + rank * inner;
            if (values)
                memcpy(tensor_at(values, at), tensor_at(plan->in[0], start + heap[0].index * inner),
                       dtype_size(values->dtype));
            if (indices)
                ((int64_t *)indices->data)[at] = (int64_t)heap[0].index;
        }
    }
    return true;
}

const OpDef order_ops[] = {
    {"ArgMax", 1, 1, 1, &(const bool){true}, .configure = arg_configure, .run = arg_run},
    {"ArgMin", 1, 1, 1, &(const bool){false}, .configure = arg_configure, .run = arg_run},
    {"TopK", 1, 2, 2, .configure = top_k_configure, .run = top_k_run},
    {0},
};
