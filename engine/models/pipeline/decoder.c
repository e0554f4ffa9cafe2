#include "engine/base/memory.h"
#include "engine/models/pipeline/state.h"
#include "engine/ops/general/numbers.h"

/* Moves on to the next run step, to the search, or to the end. */
static bool choose_next_run(Work *work, Pool *pool, Error *err)
{
    PipelineState *state = work->state;
    work->next = (NextRun){0};
    if (state->work.next_step < state->work.end_step) {
        work->next = run_step_needs(state);
        return true;
    }
    if (!work->search)
        return true;
    const PipelineStep *step = current_step(state);
    work->next = (NextRun){.graph = step->network, .label = step->label, .is_step = true};
    return unroll_begin(pool, state, err);
}

static bool take_source(PipelineState *state, const SearchSpec *spec, const Kernels *kernels,
                        Error *err)
{
    const Graph *graph = state->pipeline->graph;
    state->work = (PipelineWork){.values = mem_alloc(graph->value_count, sizeof(Tensor), err),
                                 .end_step = state->pipeline->last_unroll};
    state->owns_values = true;
    if (!state->work.values)
        return false;
    Tensor *input = &state->work.values[graph->inputs.ids[0]];
    *input = (Tensor){.dtype = graph_spec(graph, graph->inputs.ids[0]).dtype,
                      .shape = shape_matrix(1, spec->source_length)};
    if (!tensor_allocate(input, err))
        return false;
    numbers_convert(kernels, input->data, input->dtype, spec->source, DTYPE_I32,
                    spec->source_length);
    return true;
}

static bool open_work(Work *work, Workspace *workspace, Error *err)
{
    PipelineState *state = work->state = mem_alloc(1, sizeof *state, err);
    if (!state)
        return false;
    state->pipeline = pipeline_of(work->model);
    if (work->inputs)
        state->work = *(const PipelineWork *)work->inputs;
    else if (!take_source(state, search_spec(work->search), workspace->kernels, err))
        return false;
    return choose_next_run(work, &workspace->pool, err);
}

static void close_work(Work *work, Workspace *workspace)
{
    PipelineState *state = work->state;
    if (!state)
        return;
    if (state->held) {
        for (size_t i = 0; i < current_step(state)->feed_count; i++)
            pool_give(&workspace->pool, state->held[i].slot.buffer);
        free(state->held);
        traceback_free(&workspace->pool, state);
    }
    if (state->owns_values)
        tensors_free(state->work.values, state->pipeline->graph->value_count);
    free(state);
}

static bool can_join(const Work *a, const Work *b)
{
    return (a->next.is_step ? unroll_can_join : run_step_can_join)(a->state, b->state);
}

static bool begin_run(Run *run, Error *err)
{
    const PipelineStep *step = step_of_run(run);
    size_t rows = 0;
    for (size_t i = 0; i < run->count; i++) {
        PipelineState *state = run->members[i]->state;
        if (step->unrolls)
            state->rows = search_rows(run->members[i]->search);
        state->first_row = rows;
        rows += state->rows;
    }
    execution_restart(run->execution);
    bool ok = true;
    for (size_t i = 0; ok && i < step->feed_count; i++)
        ok = (step->unrolls ? unroll_give_input : run_step_give_input)(run, i, err);
    return ok && (run->count == 1 || execution_join(run->execution, rows, err));
}

static bool end_run(Run *run, Error *err)
{
    return step_of_run(run)->unrolls ? unroll_end(run, err) : run_step_end(run, err);
}

static bool take_outputs(const Run *run, Work *work, Error *err)
{
    PipelineState *state = work->state;
    if (work->next.is_step)
        return unroll_take_outputs(run, work, err);
    if (!run_step_take_outputs(run, state, err))
        return false;
    state->work.next_step++;
    return choose_next_run(work, &run->workspace->pool, err);
}

const Decoder pipeline_decoder = {.open_work = open_work,
                                  .close_work = close_work,
                                  .can_join = can_join,
                                  .begin_run = begin_run,
                                  .end_run = end_run,
                                  .take_outputs = take_outputs};
