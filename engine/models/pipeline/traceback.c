/* The winners' final states and per-step outputs. Which rows lead to a winner is known only at the
 * end, so every row's outputs are kept until then, with the parents that trace a way back. */
#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/pipeline/state.h"

static size_t width_of(const Search *search)
{
    return options_width(search_spec(search)->options);
}

static bool record_outputs(const Run *run, Work *work, Error *err)
{
    PipelineState *state = work->state;
    Traceback *traceback = &state->traceback;
    const PipelineStep *step = current_step(state);
    const size_t width = width_of(work->search);
    if (!ARRAY_RESERVE(traceback->parents, traceback->parent_capacity,
                       (traceback->steps + 1) * width, err) ||
        !ARRAY_RESERVE(traceback->outputs, traceback->output_capacity,
                       (traceback->steps + 1) * step->yield_count, err))
        return false;
    memcpy(traceback->parents + traceback->steps * width, search_parents(work->search),
           width * sizeof *traceback->parents);
    Tensor *kept = traceback->outputs + traceback->steps++ * step->yield_count;
    memset(kept, 0, step->yield_count * sizeof *kept);

    for (size_t i = 0; i < step->yield_count; i++) {
        if (step->yields[i].kind != YIELD_EACH_STEP)
            continue;
        const Tensor *output = execution_output(run->execution, step->yields[i].output);
        kept[i] = tensor_with_rows(output, 0, state->rows);
        kept[i].data = pool_take(&run->workspace->pool, tensor_bytes(&kept[i]), err);
        if (!kept[i].data)
            return false;
        rows_copy((Rows){&kept[i], 0, 0}, (Rows){output, 0, state->first_row}, state->rows);
    }
    return true;
}

/* A result's rank only ever falls, so one that is not among them as it ends never will be. */
static bool record_final_states(const Run *run, Work *work, Error *err)
{
    PipelineState *state = work->state;
    Traceback *traceback = &state->traceback;
    const PipelineStep *step = current_step(state);
    traceback->final_count = width_of(work->search) * step->yield_count;
    if (!traceback->final_states)
        traceback->final_states = mem_alloc(traceback->final_count, sizeof(Tensor), err);
    if (!traceback->final_states)
        return false;

    for (size_t rank = 0; rank < search_result_count(work->search); rank++) {
        const Hypothesis result = search_result(work->search, rank);
        for (size_t i = 0; result.length == traceback->steps && i < step->yield_count; i++) {
            const Yield *yield = &step->yields[i];
            if (yield->kind != YIELD_FINAL_STATE)
                continue;
            Tensor *kept = &traceback->final_states[result.slot * step->yield_count + i];
            const Tensor *output = execution_output(run->execution, yield->output);
            free(kept->data);
            if (!rows_extract((Rows){output, yield->axis, state->first_row + result.last_row}, kept,
                              err))
                return false;
        }
    }
    return true;
}

/* An output at each of a result's steps, as [length, ...]. */
static bool trace_back(const Work *work, Hypothesis result, size_t yield, Tensor *out, Error *err)
{
    const PipelineState *state = work->state;
    const Traceback *traceback = &state->traceback;
    Tensor *steps = mem_alloc(result.length, sizeof *steps, err);
    bool ok = steps != NULL;
    for (size_t at = result.length, row = result.last_row; ok && at-- > 0;) {
        const Tensor *output = &traceback->outputs[at * current_step(state)->yield_count + yield];
        ok = rows_extract((Rows){output, 0, row}, &steps[at], err);
        if (at > 0)
            row = traceback->parents[(at - 1) * width_of(work->search) + row];
    }
    ok = ok && tensor_stack(steps, result.length, result.length, SIZE_MAX, out, err);
    tensors_free(steps, result.length);
    return ok;
}

static bool collect(const Work *work, size_t yield, size_t most_bytes, Error *err)
{
    const PipelineState *state = work->state;
    const PipelineStep *step = current_step(state);
    const size_t count = search_result_count(work->search);
    Tensor *winners = mem_alloc(count, sizeof *winners, err);
    bool ok = winners != NULL;
    for (size_t rank = 0; ok && rank < count; rank++) {
        const Hypothesis result = search_result(work->search, rank);
        if (step->yields[yield].kind == YIELD_EACH_STEP)
            ok = trace_back(work, result, yield, &winners[rank], err);
        else
            ok = tensor_clone(
                &state->traceback.final_states[result.slot * step->yield_count + yield],
                &winners[rank], err);
    }
    const size_t wanted = search_spec(work->search)->options->num_return_sequences;
    ok = ok && tensor_stack(winners, count, wanted, most_bytes, &state->work.collected[yield], err);
    tensors_free(winners, count);
    return ok || error_prefix(err, "output '%s'", step->yields[yield].name);
}

bool traceback_extend(const Run *run, Work *work, Error *err)
{
    const PipelineStep *step = current_step(work->state);
    bool ok = record_outputs(run, work, err) && record_final_states(run, work, err);
    for (size_t i = 0; ok && search_rows(work->search) == 0 && i < step->yield_count; i++) {
        if (yield_is_collected(&step->yields[i]))
            ok = collect(work, i, pool_limit(&run->workspace->pool), err);
    }
    return ok;
}

void traceback_free(Pool *pool, PipelineState *state)
{
    Traceback *traceback = &state->traceback;
    const size_t yields = current_step(state)->yield_count;
    for (size_t i = 0; i < traceback->steps * yields; i++)
        pool_give(pool, traceback->outputs[i].data);
    tensors_free(traceback->final_states, traceback->final_count);
    free(traceback->outputs);
    free(traceback->parents);
}
