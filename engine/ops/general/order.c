/* Operators that compare elements of any numeric type. NaN counts as the largest value. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"
#include "engine/tensor/half.h"

#define TOP_BIT (UINT64_C(1) << 63)

typedef struct {
    Around around;
    uint64_t flip; /* all ones to put the smallest first */
    bool prefers_last;
    size_t k;
} Order;

/* Writes at most BLOCK keys, which compare as the input's elements do. */
static void read_keys(const OpPlan *plan, uint64_t *keys, size_t first, size_t step, size_t n)
{
    const Tensor *x = plan->in[0];
    const uint64_t flip = OP_STATE(const Order, plan)->flip;
    const bool is_narrow = dtype_is_float(x->dtype) && x->dtype != DTYPE_F64;
    const DType working = is_narrow ? DTYPE_F32 : dtype_widest(x->dtype);
    Block block;
    const void *values = numbers_read(plan->kernels, &block, working, x, first, step, n);
    if (working == DTYPE_F32) {
        SIMD_FOR (size_t i = 0; i < n; i++) {
            const uint32_t bits = float_bits(((const float *)values)[i]);
            const uint32_t size = bits & INT32_MAX;
            const uint32_t key = (bits == size ? size : -size) + (1U << 31);
            keys[i] = (key | -(uint32_t)(size > float_bits(INFINITY))) ^ flip;
        }
        return;
    }
    for (size_t i = 0; i < n; i++) {
        uint64_t key;
        memcpy(&key, (const char *)values + i * sizeof key, sizeof key);
        if (working == DTYPE_F64 && isnan(((const double *)values)[i]))
            key = INT64_MAX;
        else if (working == DTYPE_F64 && key >= TOP_BIT)
            key = TOP_BIT - key;
        keys[i] = (working == DTYPE_U64 ? key : key + TOP_BIT) ^ flip;
    }
}

static bool configure_order(OpPlan *plan, int64_t axis, bool wants_largest, Error *err)
{
    Order *order = OP_STATE(Order, plan);
    *order = (Order){.flip = wants_largest ? 0 : UINT64_MAX};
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
        read_keys(plan, keys, line * length + first, 1, n);
        for (size_t i = 0; i < n; i++) {
            if (keys[i] >= best && (keys[i] > best || order.prefers_last)) {
                best = keys[i];
                best_index = first + i;
            }
        }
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
        for (size_t i = 0; i < n; i++) {
            const int64_t wins = -(int64_t)(keys[i] >= best[i]);
            best[i] = keys[i] >= best[i] ? keys[i] : best[i];
            indices[i] = (index & wins) | (indices[i] & ~wins);
        }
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

typedef struct {
    uint64_t key;
    size_t index;
} Candidate;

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
        plan->thread_bytes = order->k * sizeof(Candidate);
    }
    return op_describe(op_output(plan, 0), x->dtype, &shape, err) &&
           op_describe(op_output(plan, 1), DTYPE_I64, &shape, err);
}

static bool is_worse(Candidate a, Candidate b)
{
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

/* Puts a candidate at or below `hole`, in a heap whose top is its worst. */
static void sink(Candidate *heap, size_t count, size_t hole, Candidate candidate)
{
    for (size_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], candidate))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = candidate;
}

static void select_best(const OpPlan *plan, size_t start, Candidate *heap)
{
    const Order order = *OP_STATE(const Order, plan);
    const Around around = order.around;
    for (size_t first = 0; first < around.length; first += BLOCK) {
        uint64_t keys[BLOCK];
        const size_t n = size_min(BLOCK, around.length - first);
        read_keys(plan, keys, start + first * around.inner, around.inner, n);
        size_t i = 0;
        for (; i < n && first + i < order.k; i++) /* the heap is built from its end */
            sink(heap, order.k, order.k - 1 - first - i, (Candidate){keys[i], first + i});
        for (; i < n; i++) {
            if (keys[i] > heap[0].key)
                sink(heap, order.k, 0, (Candidate){keys[i], first + i});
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
    Candidate *heap = work->scratch;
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

/* Slices that are equal, as a range of those in sorted order. */
typedef struct {
    size_t start;
    size_t count;
    size_t first; /* the one that occurs first */
} Group;

typedef struct {
    const uint64_t *keys; /* [slices, width] */
    size_t width;
} SliceKeys;

/* The outputs have room for every slice, and are cut down once the groups are known. */
static bool unique_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const bool is_flat = !node_attribute(plan->node, "axis");
    const Shape shape = is_flat ? shape_vector(shape_count(&x->shape)) : x->shape;
    Order *order = OP_STATE(Order, plan);
    *order = (Order){0};
    if (!op_require_numbers(x, "the input", err) ||
        !op_around(&shape, node_int(plan->node, "axis", 0), &order->around, err))
        return false;
    const Shape list = shape_vector(order->around.length);
    for (size_t i = 0; i < plan->node->output_count; i++) {
        if (!op_describe(plan->out[i], i ? DTYPE_I64 : x->dtype, i ? &list : &shape, err))
            return false;
    }
    plan->phases[0].items = order->around.length > 0;
    plan->shared_bytes = shape_count(&shape) * sizeof(uint64_t) +
                         order->around.length * (sizeof(size_t) + sizeof(Group));
    return true;
}

static int compare_slices(const SliceKeys *slices, size_t a, size_t b)
{
    const uint64_t *left = slices->keys + a * slices->width;
    const uint64_t *right = slices->keys + b * slices->width;
    for (size_t i = 0; i < slices->width; i++) {
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    }
    return 0;
}

static int by_slice(const void *a, const void *b, void *slices)
{
    const size_t left = *(const size_t *)a;
    const size_t right = *(const size_t *)b;
    const int order = compare_slices(slices, left, right);
    return order ? order : (left > right) - (left < right);
}

static int by_first(const void *a, const void *b)
{
    return ((const Group *)a)->first < ((const Group *)b)->first ? -1 : 1;
}

static size_t find_groups(const OpPlan *plan, uint64_t *keys, size_t *sorted, Group *groups)
{
    const Around around = OP_STATE(const Order, plan)->around;
    SliceKeys slices = {keys, around.outer * around.inner};
    for (size_t part = 0; part < slices.width; part++) {
        const size_t start =
            part / around.inner * around.length * around.inner + part % around.inner;
        for (size_t first = 0; first < around.length; first += BLOCK) {
            uint64_t read[BLOCK];
            const size_t n = size_min(BLOCK, around.length - first);
            read_keys(plan, read, start + first * around.inner, around.inner, n);
            copy_line(keys + first * slices.width + part, slices.width, read, 1, n, sizeof *keys);
        }
    }
    for (size_t i = 0; i < around.length; i++)
        sorted[i] = i;
    qsort_r(sorted, around.length, sizeof *sorted, by_slice, &slices);

    size_t count = 0;
    for (size_t i = 0; i < around.length; i++) {
        if (i == 0 || compare_slices(&slices, sorted[i - 1], sorted[i]) != 0)
            groups[count++] = (Group){.start = i, .first = sorted[i]};
        groups[count - 1].count++;
    }
    if (!node_int(plan->node, "sorted", 1))
        qsort(groups, count, sizeof *groups, by_first);
    return count;
}

static void write_index(const Tensor *out, size_t at, size_t value)
{
    if (out)
        ((int64_t *)out->data)[at] = (int64_t)value;
}

static bool unique_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)work, (void)err;
    const Around around = OP_STATE(const Order, plan)->around;
    const Tensor *x = plan->in[0];
    Tensor *values = op_output(plan, 0);
    Group *groups = plan->shared;
    size_t *sorted = (size_t *)(groups + around.length);
    const size_t count = find_groups(plan, (uint64_t *)(sorted + around.length), sorted, groups);
    for (size_t g = 0; g < count; g++) {
        for (size_t outer = 0; values && around.inner > 0 && outer < around.outer; outer++)
            memcpy(tensor_at(values, (outer * count + g) * around.inner),
                   tensor_at(x, (outer * around.length + groups[g].first) * around.inner),
                   around.inner * dtype_size(x->dtype));
        write_index(op_output(plan, 1), g, groups[g].first);
        for (size_t i = 0; i < groups[g].count; i++)
            write_index(op_output(plan, 2), sorted[groups[g].start + i], g);
        write_index(op_output(plan, 3), g, groups[g].count);
    }
    for (size_t i = 0; i < plan->node->output_count; i++) {
        if (plan->out[i] && i != 2)
            plan->out[i]->shape.dims[i == 0 ? around.axis : 0] = (int64_t)count;
    }
    return true;
}

const OpDef order_ops[] = {
    {"ArgMax", 1, 1, 1, &(const bool){true}, .configure = arg_configure, .run = arg_run},
    {"ArgMin", 1, 1, 1, &(const bool){false}, .configure = arg_configure, .run = arg_run},
    {"TopK", 1, 2, 2, .configure = top_k_configure, .run = top_k_run},
    {"Unique", 1, 1, 4, .configure = unique_configure, .run = unique_run},
    {0},
};
