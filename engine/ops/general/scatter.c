/* Operators that copy a tensor and then update parts of it. Updates of one element are applied in
 * their order, by one thread. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arithmetic.h"
#include "engine/ops/general/indices.h"
#include "engine/ops/general/numbers.h"

enum {
    COLUMNS_PER_ITEM = 1024
};

typedef struct {
    bool combines; /* or else replaces */
    Binary operation;
    union {
        ElementIndex elements;
        TupleIndex tuples;
        Around cache;
    };
} Scatter;

typedef void Update(const OpPlan *plan, const OpWork *work);

static bool read_reduction(const Node *node, Scatter *scatter, Error *err)
{
    static const char *const names[] = {"none", "add", "mul", "max", "min", NULL};
    static const Binary operations[] = {BINARY_ADD, BINARY_ADD, BINARY_MULTIPLY, BINARY_MAX,
                                        BINARY_MIN};
    int choice;
    if (!node_choice(node, "reduction", names, &choice, err))
        return false;
    scatter->combines = choice > 0;
    scatter->operation = operations[choice];
    return true;
}

static bool scatter_check(const Node *node, Error *err)
{
    return read_reduction(node, &(Scatter){0}, err);
}

/* Phase 0 copies the input, and phase 1 updates the copy. */
static bool configure_update(OpPlan *plan, const Tensor *updates, const Shape *expected,
                             OpPhase phase, Error *err)
{
    const Tensor *x = plan->in[0];
    Scatter *scatter = OP_STATE(Scatter, plan);
    if (!read_reduction(plan->node, scatter, err) ||
        !op_require_dtype(updates, "the updates", x->dtype, err) ||
        (scatter->combines && !op_require_numbers(x, "the input", err)))
        return false;
    if (!shape_equal(&updates->shape, expected))
        return error_set(err, ERR_INVALID, "the updates must be %s, not %s",
                         shape_text(expected).text, shape_text(&updates->shape).text);
    plan->in_place = x != plan->in[1] && x != op_input(plan, 2);
    plan->phases[0] = elements_phase(x, COST_VECTOR);
    if (shape_count(expected) > 0)
        plan->phases[1] = phase;
    return op_describe(plan->out[0], x->dtype, &x->shape, err);
}

/* Does phase 0, and hands phase 1 to the operator's variant. */
static void scatter_run(const OpPlan *plan, const OpWork *work)
{
    if (work->phase == 1) {
        (*(Update *const *)plan->node->op->variant)(plan, work);
        return;
    }
    const Tensor *x = plan->in[0];
    const Interval interval = elements_interval(x, work);
    if (plan->out[0]->data != x->data)
        memcpy(tensor_at(plan->out[0], interval.begin), tensor_at(x, interval.begin),
               (interval.end - interval.begin) * dtype_size(x->dtype));
}

/* Applies `n` updates from `first` on to the output's elements from `offset` on. */
static void update(const OpPlan *plan, size_t offset, size_t first, size_t n)
{
    const Scatter *scatter = OP_STATE(const Scatter, plan);
    const Tensor *out = plan->out[0];
    void *target = tensor_at(out, offset);
    const void *source = tensor_at(plan->in[2], first);
    if (scatter->combines)
        binary_apply_dense(plan->kernels, scatter->operation, out->dtype, target, target, source,
                           n);
    else
        memcpy(target, source, n * dtype_size(out->dtype));
}

static bool elements_configure(OpPlan *plan, Error *err)
{
    ElementIndex *index = &OP_STATE(Scatter, plan)->elements;
    return element_index_init(index, plan, err) && element_index_check(index, plan, err) &&
           configure_update(plan, plan->in[2], &plan->in[1]->shape, (OpPhase){.items = 1}, err);
}

static void update_elements(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Scatter *scatter = OP_STATE(const Scatter, plan);
    const size_t count = scatter->elements.walk.count;
    const bool is_usual = plan->in[0]->dtype == DTYPE_F32 && scatter->operation == BINARY_ADD;
    float *out = plan->out[0]->data;
    const float *updates = plan->in[2]->data;
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t offsets[BLOCK];
        const size_t n = size_min(BLOCK, count - first);
        element_index_offsets(&scatter->elements, plan->in[1], first, n, offsets);
        for (size_t i = 0; i < n; i++) {
            if (is_usual)
                out[offsets[i]] =
                    scatter->combines ? out[offsets[i]] + updates[first + i] : updates[first + i];
            else
                update(plan, offsets[i], first + i, 1);
        }
    }
}

static bool tuples_configure(OpPlan *plan, Error *err)
{
    TupleIndex *index = &OP_STATE(Scatter, plan)->tuples;
    if (!tuple_index_init(index, &plan->in[0]->shape, plan->in[1], 0, err))
        return false;
    const OpPhase phase = {divide_up(index->slice, COLUMNS_PER_ITEM),
                           index->tuples * COLUMNS_PER_ITEM / 2};
    return configure_update(plan, plan->in[2], &index->shape, phase, err);
}

static void update_tuples(const OpPlan *plan, const OpWork *work)
{
    const TupleIndex *index = &OP_STATE(const Scatter, plan)->tuples;
    const size_t column = work->begin * COLUMNS_PER_ITEM;
    const size_t n = size_min(work->end * COLUMNS_PER_ITEM, index->slice) - column;
    for (size_t tuple = 0; tuple < index->tuples; tuple++) {
        const size_t offset = tuple_index_offset(index, &plan->in[0]->shape, plan->in[1], tuple);
        update(plan, offset + column, tuple * index->slice + column, n);
    }
}

static bool check_write_indices(const OpPlan *plan, int64_t length, Error *err)
{
    const Tensor *starts = op_input(plan, 2);
    const size_t batch = (size_t)plan->in[0]->shape.dims[0];
    const int64_t room = (int64_t)OP_STATE(const Scatter, plan)->cache.length;
    const bool wraps = strcmp(node_text(plan->node, "mode", "linear"), "circular") == 0;
    if (starts && !op_require_indices(starts, "write_indices", err))
        return false;
    if (starts && shape_count(&starts->shape) != batch)
        return error_set(err, ERR_INVALID, "write_indices must have %zu values, not %zu", batch,
                         shape_count(&starts->shape));
    for (size_t i = 0; i < (starts ? batch : 1); i++) {
        const int64_t start = starts ? index_at(starts, i) : 0;
        if (start < 0 || length > room - (wraps ? 0 : start))
            return error_set(err, ERR_INVALID,
                             "%" PRId64 " positions from %" PRId64
                             " do not fit a cache of %" PRId64,
                             length, start, room);
    }
    return true;
}

static bool cache_configure(OpPlan *plan, Error *err)
{
    const Tensor *updates = plan->in[1];
    Around *cache = &OP_STATE(Scatter, plan)->cache;
    Shape expected = plan->in[0]->shape;
    if (!op_around(&expected, node_int(plan->node, "axis", -2), cache, err) ||
        !op_require_rank(updates, "the update", expected.rank, expected.rank, err))
        return false;
    if (cache->axis == 0)
        return error_set(err, ERR_INVALID, "the axis cannot be that of the batch");
    const int64_t length = expected.dims[cache->axis] = updates->shape.dims[cache->axis];
    return check_write_indices(plan, length, err) &&
           configure_update(plan, updates, &expected,
                            (OpPhase){cache->outer, (size_t)length * cache->inner}, err);
}

static void update_cache(const OpPlan *plan, const OpWork *work)
{
    const Around cache = OP_STATE(const Scatter, plan)->cache;
    const Tensor *updates = plan->in[1];
    const Tensor *starts = op_input(plan, 2);
    const size_t length = (size_t)updates->shape.dims[cache.axis];
    const size_t lines_per_batch = shape_span(&updates->shape, 1, cache.axis);
    for (size_t line = work->begin; line < work->end; line++) {
        const size_t start = starts ? (size_t)index_at(starts, line / lines_per_batch) : 0;
        for (size_t i = 0; i < length; i++) {
            const size_t position = line * cache.length + (start + i) % cache.length;
            memcpy(tensor_at(plan->out[0], position * cache.inner),
                   tensor_at(updates, (line * length + i) * cache.inner),
                   cache.inner * dtype_size(updates->dtype));
        }
    }
}

const OpDef scatter_ops[] = {
    {"Scatter", 3, 3, 1, .configure = elements_configure, .run = scatter_run,
     .variant = &(Update *const){update_elements}},
    {"ScatterElements", 3, 3, 1, .check = scatter_check, .configure = elements_configure,
     .run = scatter_run, .variant = &(Update *const){update_elements}},
    {"ScatterND", 3, 3, 1, .check = scatter_check, .configure = tuples_configure,
     .run = scatter_run, .variant = &(Update *const){update_tuples}},
    {"TensorScatter", 2, 3, 1, .configure = cache_configure, .run = scatter_run,
     .variant = &(Update *const){update_cache}},
    {0},
};
