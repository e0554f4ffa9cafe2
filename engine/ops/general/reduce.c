/* Reductions over any axes. The order of summing follows from the reduced axes alone, so a result
 * depends neither on the thread count nor on its neighbours. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"

enum {
    TILE_ELEMENTS = 8192, /* that an item reads, where results are taken along the last axis */
    PIECE_LENGTH = 32768, /* a longer series is cut into pieces, for threads to share */
    MAX_PIECES = 16,
    /* FP32 is folded this far by the kernel, and from there on in doubles. */
    STRETCH_ALONG = 4096,
    STRETCH_ACROSS = 128,
};

typedef enum {
    FINISH_NONE,
    FINISH_MEAN,
    FINISH_ROOT,
    FINISH_LOG,
} Finish;

typedef struct {
    Fold fold;
    Finish finish;
} Reduction;

typedef struct {
    Reduction reduction;
    DType working;
    size_t results;
    size_t length; /* of each series */
    size_t tile;   /* results in an item */
    size_t pieces;
} Reduce;

/* What joins two partial results of a fold. */
static Fold joining(Fold fold)
{
    return fold == FOLD_MAGNITUDES || fold == FOLD_SQUARES ? FOLD_SUM : fold;
}

static uint64_t integer_limit(DType dtype, bool is_upper)
{
    if (dtype == DTYPE_BOOL)
        return is_upper;
    const uint64_t ones = UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    if (dtype_is_unsigned(dtype))
        return is_upper ? ones : 0;
    return is_upper ? ones / 2 : ~(ones / 2);
}

/* The results for an empty series. */
static void start_totals(Block *totals, size_t n, const Reduce *reduce, DType dtype)
{
    const Fold fold = reduce->reduction.fold;
    const bool is_extreme = fold == FOLD_MAX || fold == FOLD_MIN || fold == FOLD_LOG_SUM_EXP;
    const double real = !is_extreme        ? (double)(fold == FOLD_PRODUCT)
                        : fold == FOLD_MIN ? INFINITY
                                           : -INFINITY;
    const uint64_t integer =
        is_extreme ? integer_limit(dtype, fold == FOLD_MIN) : fold == FOLD_PRODUCT;
    copy_line(totals, 1, reduce->working == DTYPE_F64 ? (const void *)&real : &integer, 0, n,
              sizeof real);
}

static void absorb_floats(const OpPlan *plan, double *totals, Series series)
{
    const Fold fold = OP_STATE(const Reduce, plan)->reduction.fold;
    const size_t stretch = series.step == 1 ? STRETCH_ALONG : STRETCH_ACROSS;
    for (size_t done = 0; done < series.length; done += stretch) {
        Series part = series;
        part.data += done * series.step;
        part.length = size_min(stretch, series.length - done);
        Block folded;
        Block widened;
        plan->kernels->fold(folded.floats, &part, fold);
        plan->kernels->convert(&widened, DTYPE_F64, &folded, DTYPE_F32, series.count);
        plan->kernels->fold_numbers(totals, 1, &widened, series.count, DTYPE_F64, joining(fold));
    }
}

/* Folds in series that start at the input's element `first`. */
static void absorb_series(const OpPlan *plan, uint64_t *totals, size_t first, Series series)
{
    const Reduce *reduce = OP_STATE(const Reduce, plan);
    const Tensor *x = plan->in[0];
    if (x->dtype == DTYPE_F32) {
        series.data = (const float *)x->data + first;
        absorb_floats(plan, (double *)totals, series);
        return;
    }
    const DType read =
        x->dtype == DTYPE_I32 && reduce->working == DTYPE_I64 ? DTYPE_I32 : reduce->working;
    const bool is_along = series.step == 1;
    const size_t lines = is_along ? series.count : series.length;
    const size_t length = is_along ? series.length : series.count;
    for (size_t line = 0; line < lines; line++) {
        for (size_t i = 0; i < length; i += BLOCK) {
            Block block;
            const size_t n = size_min(BLOCK, length - i);
            const size_t at = first + line * (is_along ? series.stride : series.step) + i;
            plan->kernels->fold_numbers(totals + (is_along ? line : 0), !is_along,
                                        numbers_read(plan->kernels, &block, read, x, at, 1, n), n,
                                        read, reduce->reduction.fold);
        }
    }
}

static void walk_axes(const OpPlan *plan, Walk *kept, Walk *reduced)
{
    const Shape *shape = &plan->in[0]->shape;
    ptrdiff_t stride = 1;
    walk_init(kept);
    walk_init(reduced);
    for (int axis = shape->rank - 1; axis >= 0; stride *= shape->dims[axis--])
        walk_add(plan->crossed_axes & axis_bit(axis) ? reduced : kept,
                 (WalkAxis){(size_t)shape->dims[axis], {stride}});
}

/* Folds an interval of each of `count` neighbouring series, the first of which starts at `first`.
 */
static void absorb_interval(const OpPlan *plan, uint64_t *totals, size_t first, Series series,
                            const Walk *reduced, Interval interval)
{
    series.step = (size_t)reduced->axes[0].strides[0];
    if (reduced->rank == 0)
        series.step = 1;
    for (Patch patch = patch_before(reduced, interval.begin, interval.end); patch_next(&patch);) {
        series.length = patch.length;
        for (size_t row = 0; row < patch.rows; row++)
            absorb_series(plan, totals, first + patch_offset(&patch, 0, row, 0), series);
    }
}

static void finish(const OpPlan *plan, Block *totals, size_t first, size_t n)
{
    const Reduce *reduce = OP_STATE(const Reduce, plan);
    const Finish last_step = reduce->reduction.finish;
    if (last_step == FINISH_MEAN) {
        const double length = (double)reduce->length;
        SIMD_FOR (size_t i = 0; i < n; i++)
            totals->reals[i] /= length;
    }
    for (size_t i = 0; i < n && (last_step == FINISH_ROOT || last_step == FINISH_LOG); i++)
        totals->reals[i] = (last_step == FINISH_ROOT ? sqrt : log)(totals->reals[i]);
    numbers_write(plan->kernels, plan->out[0], first, 1, totals, reduce->working, n);
}

static void fold_pieces(const OpPlan *plan, const OpWork *work)
{
    const Reduce *reduce = OP_STATE(const Reduce, plan);
    const size_t piece_length = divide_up(reduce->length, reduce->pieces);
    Walk kept;
    Walk reduced;
    walk_axes(plan, &kept, &reduced);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t piece = item % reduce->pieces;
        const size_t first = item / reduce->pieces * reduce->tile;
        const size_t n = size_min(reduce->tile, reduce->results - first);
        const Interval interval = {piece * piece_length,
                                   size_min((piece + 1) * piece_length, reduce->length)};
        Block totals;
        start_totals(&totals, n, reduce, plan->in[0]->dtype);
        for (Patch patch = patch_before(&kept, first, first + n); patch_next(&patch);) {
            const Series series = {.count = patch.length, .stride = kept.axes[0].strides[0]};
            for (size_t row = 0; row < patch.rows; row++)
                absorb_interval(plan, &totals.naturals[patch.position - first + row * patch.length],
                                patch_offset(&patch, 0, row, 0), series, &reduced, interval);
        }
        if (reduce->pieces == 1)
            finish(plan, &totals, first, n);
        else
            memcpy((uint64_t *)plan->shared + piece * reduce->results + first, &totals,
                   n * sizeof(uint64_t));
    }
}

static void join_pieces(const OpPlan *plan)
{
    const Reduce *reduce = OP_STATE(const Reduce, plan);
    for (size_t first = 0; first < reduce->results; first += BLOCK) {
        const size_t n = size_min(BLOCK, reduce->results - first);
        Block totals;
        start_totals(&totals, n, reduce, plan->in[0]->dtype);
        for (size_t piece = 0; piece < reduce->pieces; piece++)
            plan->kernels->fold_numbers(&totals, 1,
                                        (uint64_t *)plan->shared + piece * reduce->results + first,
                                        n, reduce->working, joining(reduce->reduction.fold));
        finish(plan, &totals, first, n);
    }
}

static void reduce_run(const OpPlan *plan, const OpWork *work)
{
    if (work->phase == 0)
        fold_pieces(plan, work);
    else
        join_pieces(plan);
}

static void plan_work(OpPlan *plan, Reduce *reduce)
{
    Walk kept;
    Walk reduced;
    walk_axes(plan, &kept, &reduced);
    reduce->results = kept.count;
    reduce->length = reduced.count;
    const size_t length = size_max(reduce->length, 1);
    reduce->pieces = size_min(divide_up(length, PIECE_LENGTH), MAX_PIECES);
    reduce->tile = BLOCK;
    if (reduced.axes[0].strides[0] == 1)
        reduce->tile = size_min(divide_up(TILE_ELEMENTS, length), BLOCK);
    plan->phases[0].items = divide_up(reduce->results, reduce->tile) * reduce->pieces;
    plan->phases[0].cost =
        size_min(reduce->tile, reduce->results) * (length / reduce->pieces + 16) / 2;
    if (reduce->pieces > 1) {
        plan->phases[1].items = 1;
        plan->shared_bytes = reduce->results * reduce->pieces * sizeof(uint64_t);
    }
}

static bool configure_over(OpPlan *plan, const Axes *axes, Error *err)
{
    const Tensor *x = plan->in[0];
    const bool keeps_axes = node_int(plan->node, "keepdims", 1);
    Shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        plan->crossed_axes |= axes->has[axis] ? axis_bit(axis) : 0;
        if (!axes->has[axis] || keeps_axes)
            shape.dims[shape.rank++] = axes->has[axis] ? 1 : x->shape.dims[axis];
    }
    Reduce *reduce = OP_STATE(Reduce, plan);
    reduce->reduction = *(const Reduction *)plan->node->op->variant;
    const bool is_real = reduce->reduction.finish || reduce->reduction.fold == FOLD_LOG_SUM_EXP;
    reduce->working = is_real ? DTYPE_F64 : dtype_widest(x->dtype);
    plan_work(plan, reduce);
    return op_require_numbers(x, "the input", err) &&
           op_describe(plan->out[0], x->dtype, &shape, err);
}

static bool reduce_configure(OpPlan *plan, Error *err)
{
    Integers given;
    Axes axes;
    if (!op_integers(plan, 1, "axes", &given, err))
        return false;
    given.is_given = given.count > 0 || node_int(plan->node, "noop_with_empty_axes", 0);
    return op_resolve_axes(&given, plan->in[0]->shape.rank, &axes, err) &&
           configure_over(plan, &axes, err);
}

/* Over every axis but the batch and the channels. */
static bool global_configure(OpPlan *plan, Error *err)
{
    const int rank = plan->in[0]->shape.rank;
    int channels;
    if (!op_require_rank(plan->in[0], "the input", 2, MAX_RANK, err) ||
        !op_resolve_axis(node_int(plan->node, CHANNEL_AXIS, 1), rank, &channels, err))
        return false;
    Axes axes = {0};
    for (int axis = 1; axis < rank; axis++)
        axes.has[axis] = axis != channels;
    return configure_over(plan, &axes, err);
}

#define REDUCE(name, fold, finish)                                                                 \
    {                                                                                              \
        name, 1, 2, 1, .variant = &(const Reduction){fold, finish}, .configure = reduce_configure, \
                       .run = reduce_run                                                           \
    }

#define GLOBAL(name, fold, finish)                                                                 \
    {                                                                                              \
        name, 1, 1, 1, .variant = &(const Reduction){fold, finish}, .configure = global_configure, \
                       .run = reduce_run                                                           \
    }

const OpDef reduce_ops[] = {
    GLOBAL("GlobalAveragePool", FOLD_SUM, FINISH_MEAN),
    GLOBAL("GlobalMaxPool", FOLD_MAX, FINISH_NONE),
    REDUCE("ReduceL1", FOLD_MAGNITUDES, FINISH_NONE),
    REDUCE("ReduceL2", FOLD_SQUARES, FINISH_ROOT),
    REDUCE("ReduceLogSum", FOLD_SUM, FINISH_LOG),
    REDUCE("ReduceLogSumExp", FOLD_LOG_SUM_EXP, FINISH_NONE),
    REDUCE("ReduceMax", FOLD_MAX, FINISH_NONE),
    REDUCE("ReduceMean", FOLD_SUM, FINISH_MEAN),
    REDUCE("ReduceMin", FOLD_MIN, FINISH_NONE),
    REDUCE("ReduceProd", FOLD_PRODUCT, FINISH_NONE),
    REDUCE("ReduceSum", FOLD_SUM, FINISH_NONE),
    REDUCE("ReduceSumSquare", FOLD_SQUARES, FINISH_NONE),
    {0},
};
