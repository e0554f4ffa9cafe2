/* Steps that run once. Requests share a run where the step and their shapes allow. */
#include "engine/models/pipeline/state.h"

enum {
    MOST_JOINED_BYTES = 64 * 1024 /* of inputs; a larger run gains nothing from company */
};

static const Tensor *input_of(const PipelineState *state, size_t feed)
{
    return pipeline_value(state->pipeline, state->work.values,
                          current_step(state)->feeds[feed].value);
}

size_t pipeline_joinable_rows(const Pipeline *pipeline, const PipelineStep *step,
                              const Tensor *values)
{
    size_t rows = UNSET;
    for (size_t i = 0; step_may_join(step) && i < step->feed_count; i++) {
        const Tensor *input = pipeline_value(pipeline, values, step->feeds[i].value);
        if (!is_whole(&step->feeds[i], input))
            rows = rows == UNSET || rows == tensor_row_count(input, 0) ? tensor_row_count(input, 0)
                                                                       : 0;
    }
    return rows == UNSET ? 0 : rows;
}

NextRun run_step_needs(PipelineState *state)
{
    const PipelineStep *step = current_step(state);
    size_t bytes = 0;
    for (size_t i = 0; i < step->feed_count; i++)
        bytes += step->feeds[i].kind == FEED_FIXED ? 0 : tensor_bytes(input_of(state, i));
    state->rows = pipeline_joinable_rows(state->pipeline, step, state->work.values);
    const double fill = step->most_rows > 0 ? (double)state->rows / (double)step->most_rows
                                            : (double)bytes / MOST_JOINED_BYTES;
    return (NextRun){.graph = step->network,
                     .label = step->label,
                     .unread = bytes,
                     .fill = state->rows > 0 ? fill : 1};
}

bool run_step_can_join(const PipelineState *a, const PipelineState *b)
{
    const PipelineStep *step = current_step(a);
    bool can = a->rows > 0 && b->rows > 0;
    for (size_t i = 0; can && i < step->feed_count; i++)
        can = feed_can_join(&step->feeds[i], input_of(a, i), input_of(b, i));
    return can;
}

bool run_step_give_input(const Run *run, size_t index, Error *err)
{
    const PipelineState *leader = run->members[0]->state;
    const Feed *feed = &current_step(leader)->feeds[index];
    const Tensor *first = input_of(leader, index);
    if (!feed_accepts(feed, leader->pipeline->graph->values[feed->value].name, first, false, err))
        return false;
    if (run->count == 1 || is_whole(feed, first)) {
        run_lend_input(run, index, first);
        return true;
    }
    Tensor joined = tensor_with_rows(first, 0, rows_of_run(run));
    if (!run_add_input(run, index, &joined, err))
        return false;
    for (size_t i = 0; i < run->count; i++) {
        const PipelineState *state = run->members[i]->state;
        rows_copy((Rows){&joined, 0, state->first_row}, (Rows){input_of(state, index), 0, 0},
                  state->rows);
    }
    return true;
}

bool run_step_end(const Run *run, Error *err)
{
    const PipelineStep *step = step_of_run(run);
    bool ok = true;
    for (size_t i = 0; ok && run->count > 1 && i < step->yield_count; i++)
        ok = run_check_rows(run, step->yields[i].output, step->yields[i].axis, err);
    return ok;
}

static bool take_output(const Run *run, PipelineState *state, const Yield *yield, Error *err)
{
    const Tensor *output = execution_output(run->execution, yield->output);
    Tensor *value = &state->work.values[yield->value];
    const Rows rows = {output, yield->axis, state->first_row};
    if (run->count == 1 || yield->axis == 0) {
        const Tensor part = run->count == 1 ? *output : rows_view(rows, state->rows);
        return meter_keep(state->work.meter, tensor_clone_bytes(&part), err) &&
               tensor_clone(&part, value, err);
    }
    *value = tensor_with_rows(output, yield->axis, state->rows);
    if (!meter_keep(state->work.meter, tensor_bytes(value), err) || !tensor_allocate(value, err))
        return false;
    rows_copy((Rows){value, yield->axis, 0}, rows, state->rows);
    return true;
}

bool run_step_take_outputs(const Run *run, PipelineState *state, Error *err)
{
    const PipelineStep *step = current_step(state);
    bool ok = true;
    for (size_t i = 0; ok && i < step->yield_count; i++)
        ok = take_output(run, state, &step->yields[i], err);
    return ok;
}
