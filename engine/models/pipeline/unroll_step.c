/* One step of an unrolled network over the hypotheses of many searches. A search's state stays in
 * the outputs of the run that made it, so reordering copies nothing: the next step gathers it. */
#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/pipeline/load/load.h"
#include "engine/models/pipeline/state.h"
#include "engine/ops/general/numbers.h"

/* One row of a state that starts as zeros. An axis that may vary starts empty, as a cache does. */
static Tensor describe_zeros(const Feed *feed)
{
    Tensor zeros = {feed->spec.dtype, feed->spec.shape, NULL};
    for (int axis = 0; axis < zeros.shape.rank; axis++) {
        if (zeros.shape.dims[axis] == UNKNOWN_DIM)
            zeros.shape.dims[axis] = axis == feed->axis;
    }
    return zeros;
}

static bool measure_feed(const Pipeline *pipeline, const Feed *feed, const Tensor *values,
                         UnrollSize *size, Error *err)
{
    if (feed->value == NO_VALUE) {
        const Tensor zeros = describe_zeros(feed);
        size_t bytes = 0;
        const bool ok = tensor_measure(&zeros, &bytes, err);
        size->row_bytes += bytes;
        return ok;
    }
    const Tensor *value = pipeline_value(pipeline, values, feed->value);
    const char *name = pipeline->graph->values[feed->value].name;
    const bool has_rows = !is_whole(feed, value);
    if (!feed_accepts(feed, name, value, has_rows, err))
        return false;
    if (!has_rows)
        return true;
    const size_t rows = value->shape.rank > feed->axis ? tensor_row_count(value, feed->axis) : 0;
    if (rows == 0)
        return error_set(err, ERR_INVALID,
                         "'%s' has shape %s, with no rows on axis %d; send at least one", name,
                         shape_text(&value->shape).text, feed->axis);
    if (rows != 1 && size->rows != 1 && rows != size->rows)
        return error_set(
            err, ERR_INVALID,
            "'%s' has %zu rows on axis %d, but the batch has %zu; give every input the same number",
            name, rows, feed->axis, size->rows);
    size->rows = size_max(size->rows, rows);
    size->row_bytes += tensor_bytes(value) / rows;
    return true;
}

bool pipeline_measure_unroll(const Pipeline *pipeline, const PipelineStep *step,
                             const Tensor *values, UnrollSize *out, Error *err)
{
    *out = (UnrollSize){.rows = 1};
    for (const Feed *feed = step->feeds; feed < step->feeds + step->feed_count; feed++) {
        if (feed->kind != FEED_TOKEN && !measure_feed(pipeline, feed, values, out, err))
            return error_prefix(err, "%s", step->label);
    }
    return true;
}

static bool hold(Pool *pool, const PipelineState *state, const Feed *feed, Held *held, Error *err)
{
    Tensor *tensor = &held->slot.tensor;
    if (feed->value != NO_VALUE) {
        *tensor = *pipeline_value(state->pipeline, state->work.values, feed->value);
        if (!is_whole(feed, tensor) && tensor_row_count(tensor, feed->axis) > 1)
            held->first = state->work.row;
    } else if (feed->kind == FEED_STATE) {
        *tensor = describe_zeros(feed);
        tensor->data = held->slot.buffer = pool_take(pool, tensor_bytes(tensor), err);
        if (!tensor->data)
            return false;
        memset(tensor->data, 0, tensor_bytes(tensor));
    }
    return true;
}

bool unroll_begin(Pool *pool, PipelineState *state, Error *err)
{
    const PipelineStep *step = current_step(state);
    UnrollSize size = {0};
    if (state->owns_values &&
        !pipeline_measure_unroll(state->pipeline, step, state->work.values, &size, err))
        return false;
    if (size.rows > 1)
        return error_set(err, ERR_BAD_MODEL,
                         "%s: one text became %zu rows; check each 'batch_axis'", step->label,
                         size.rows);
    state->held = mem_alloc(step->feed_count, sizeof *state->held, err);
    bool ok = state->held != NULL;
    for (size_t i = 0; ok && i < step->feed_count; i++)
        ok = hold(pool, state, &step->feeds[i], &state->held[i], err);
    return ok;
}

bool unroll_can_join(const PipelineState *first, const PipelineState *other)
{
    const PipelineStep *step = current_step(first);
    bool can = step_may_join(step);
    for (size_t i = 0; can && i < step->feed_count; i++)
        can = feed_can_join(&step->feeds[i], &first->held[i].slot.tensor,
                            &other->held[i].slot.tensor);
    return can;
}

static bool give_tokens(const Run *run, size_t index, Error *err)
{
    const bool is_matrix = step_of_run(run)->feeds[index].spec.shape.rank == 2;
    Tensor tokens = {DTYPE_I64,
                     is_matrix ? shape_matrix(rows_of_run(run), 1) : shape_vector(rows_of_run(run)),
                     NULL};
    if (!run_add_input(run, index, &tokens, err))
        return false;
    int64_t *out = tokens.data;
    for (size_t i = 0; i < run->count; i++) {
        const Search *search = run->members[i]->search;
        for (size_t row = 0; row < search_rows(search); row++)
            *out++ = search_last_tokens(search)[row];
    }
    return true;
}

bool unroll_give_input(const Run *run, size_t index, Error *err)
{
    const PipelineStep *step = step_of_run(run);
    const Feed *feed = &step->feeds[index];
    const Tensor *like = &((PipelineState *)run->members[0]->state)->held[index].slot.tensor;
    if (feed->kind == FEED_TOKEN)
        return give_tokens(run, index, err);
    if (is_whole(feed, like)) {
        run_lend_input(run, index, like);
        return true;
    }

    const bool is_state = feed->kind == FEED_STATE;
    Tensor input = tensor_with_rows(like, feed->axis, rows_of_run(run));
    if (!run_add_input(run, index, &input, err))
        return false;
    for (size_t i = 0; i < run->count; i++) {
        const PipelineState *state = run->members[i]->state;
        const Held *held = &state->held[index];
        const uint32_t *parents = search_parents(run->members[i]->search);
        for (size_t row = 0; row < state->rows; row++)
            rows_copy(
                (Rows){&input, feed->axis, state->first_row + row},
                (Rows){&held->slot.tensor, feed->axis, held->first + (is_state ? parents[row] : 0)},
                1);
    }
    return true;
}

static bool check_outputs(const Run *run, Error *err)
{
    const PipelineStep *step = step_of_run(run);
    for (const Feed *feed = step->feeds; feed < step->feeds + step->feed_count; feed++) {
        if (feed->kind == FEED_STATE &&
            !(run_check_rows(run, feed->output, feed->axis, err) &&
              feed_accepts(feed, output_spec(step, feed->output).name,
                           execution_output(run->execution, feed->output), true, err)))
            return false;
    }
    for (const Yield *yield = step->yields; yield < step->yields + step->yield_count; yield++) {
        if (yield->kind == YIELD_EACH_STEP && !run_check_rows(run, yield->output, 0, err))
            return false;
    }
    return true;
}

/* A copy, since the search overwrites it and the output may be a state as well. */
static bool take_scores(Run *run, Error *err)
{
    Workspace *workspace = run->workspace;
    const PipelineStep *step = step_of_run(run);
    const Tensor *scores = execution_output(run->execution, step->scores);
    const size_t count = rows_of_run(run) * step->vocabulary;
    if (!dtype_is_float(scores->dtype) || shape_count(&scores->shape) != count)
        return error_set(err, ERR_BAD_MODEL,
                         "the scores '%s' are %s %s, and must be floats, [%zu, %zu]",
                         output_spec(step, step->scores).name, dtype_name(scores->dtype),
                         shape_text(&scores->shape).text, rows_of_run(run), step->vocabulary);
    run->scores = run->scratch = pool_take(&workspace->pool, count * sizeof(float), err);
    if (!run->scores)
        return false;
    numbers_convert(workspace->kernels, run->scores, DTYPE_F32, scores->data, scores->dtype, count);
    if (step->scores_are == SCORES_PROBABILITIES)
        workspace->kernels->map(run->scores, run->scores, count, &(Mapping){.function = MAP_LOG});
    return true;
}

bool unroll_end(Run *run, Error *err)
{
    return check_outputs(run, err) && take_scores(run, err);
}

bool unroll_take_outputs(const Run *run, Work *work, Error *err)
{
    PipelineState *state = work->state;
    const PipelineStep *step = current_step(state);
    for (size_t i = 0; i < step->feed_count; i++) {
        if (step->feeds[i].kind != FEED_STATE)
            continue;
        const ValueId next = step->network->outputs.ids[step->feeds[i].output];
        pool_give(&run->workspace->pool, state->held[i].slot.buffer);
        state->held[i] = (Held){slot_share(execution_slot(run->execution, next)), state->first_row};
    }
    return !state->work.collected || traceback_extend(run, work, err) ||
           error_prefix(err, "%s", step->label);
}
