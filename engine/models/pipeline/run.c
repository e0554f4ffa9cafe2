#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/pipeline/loading.h"
#include "engine/models/pipeline/running.h"
#include "engine/ops/general/numbers.h"

bool is_whole(const Feed *feed, const Tensor *tensor)
{
    return feed->kind == FEED_FIXED || (feed->kind == FEED_VALUE && tensor->shape.rank == 0);
}

bool feed_can_join(const Feed *feed, const Tensor *a, const Tensor *b)
{
    if (feed->kind == FEED_FIXED || feed->kind == FEED_TOKEN)
        return true;
    return tensor_rows_match(a, b, feed->axis) &&
           (!is_whole(feed, a) || memcmp(a->data, b->data, tensor_bytes(a)) == 0);
}

bool feed_accepts(const Feed *feed, const char *name, const Tensor *tensor, bool has_rows,
                  Error *err)
{
    if (check_fit(feed, (TensorSpec){name, tensor->dtype, tensor->shape}, has_rows, err))
        return true;
    err->code = ERR_INVALID;
    return false;
}

bool pass_begin(PipelineDecoder *decoder, Pass *pass, const PipelineStep *step, Error *err)
{
    if (pass->execution)
        execution_end(pass->execution);
    Execution **execution = &pass->executions[step - decoder->pipeline->steps];
    if (!*execution)
        *execution = execution_create(step->network, decoder->decoder.workspace, err);
    pass->step = step;
    pass->execution = *execution;
    if (pass->execution)
        execution_restart(pass->execution);
    return pass->execution != NULL;
}

void pass_lend_input(const Pass *pass, size_t feed, const Tensor *tensor)
{
    execution_put(pass->execution, pass->step->network->inputs.ids[feed], (Slot){*tensor, NULL});
}

bool pass_add_input(PipelineDecoder *decoder, const Pass *pass, size_t feed, Tensor *tensor,
                    Error *err)
{
    tensor->data = pool_take(&decoder->decoder.workspace->pool, tensor_bytes(tensor), err);
    execution_put(pass->execution, pass->step->network->inputs.ids[feed],
                  (Slot){*tensor, tensor->data});
    return tensor->data != NULL;
}

bool pass_check_rows(const Pass *pass, size_t output, int axis, size_t rows, Error *err)
{
    const Tensor *tensor = execution_output(pass->execution, output);
    return (tensor->shape.rank > axis && tensor_row_count(tensor, axis) == rows) ||
           error_set(err, ERR_BAD_MODEL,
                     "output '%s' has shape %s, but axis %d must hold the %zu hypotheses",
                     output_spec(pass->step, output).name, shape_text(&tensor->shape).text, axis,
                     rows);
}

bool state_arrive(PipelineDecoder *decoder, Decoding *decoding, Error *err)
{
    PipelineState *state = decoding->state;
    decoding->is_read = state->work.next_step == state->work.end_step;
    return !decoding->is_read || !decoding->search || unroll_begin(decoder, state, err);
}

static bool take_source(PipelineDecoder *decoder, PipelineState *state, const SearchSpec *spec,
                        Error *err)
{
    const Graph *graph = decoder->pipeline->graph;
    state->work = (PipelineWork){.values = mem_alloc(graph->value_count, sizeof(Tensor), err),
                                 .end_step = decoder->pipeline->last_unroll};
    state->owns_values = true;
    if (!state->work.values)
        return false;
    Tensor *input = &state->work.values[graph->inputs.ids[0]];
    *input = (Tensor){.dtype = graph_spec(graph, graph->inputs.ids[0]).dtype,
                      .shape = shape_matrix(1, spec->source_length)};
    if (!tensor_allocate(input, err))
        return false;
    numbers_convert(decoder->decoder.workspace->kernels, input->data, input->dtype, spec->source,
                    DTYPE_I32, spec->source_length);
    return true;
}

static bool open_state(Decoder *base, Decoding *decoding, Error *err)
{
    PipelineDecoder *decoder = (PipelineDecoder *)base;
    PipelineState *state = decoding->state = mem_alloc(1, sizeof *state, err);
    if (!state)
        return false;
    state->pipeline = decoder->pipeline;
    if (decoding->work)
        state->work = *(const PipelineWork *)decoding->work;
    else if (!take_source(decoder, state, search_spec(decoding->search), err))
        return false;
    return state_arrive(decoder, decoding, err);
}

static void close_state(Decoder *base, Decoding *decoding)
{
    PipelineState *state = decoding->state;
    if (!state)
        return;
    if (state->pass)
        pass_abandon(state->pass);
    if (state->held) {
        for (size_t i = 0; i < current_step(state)->feed_count; i++)
            pool_give(&base->workspace->pool, state->held[i].slot.buffer);
        free(state->held);
        trail_free((PipelineDecoder *)base, state);
    }
    if (state->owns_values)
        tensors_free(state->work.values, state->pipeline->graph->value_count);
    free(state);
}

static void close_pass(const Pipeline *pipeline, Pass *pass)
{
    for (size_t i = 0; pass->executions && i < pipeline->step_count; i++)
        execution_free(pass->executions[i]);
    free(pass->executions);
    free(pass->members);
}

static void close_decoder(Decoder *base)
{
    PipelineDecoder *decoder = (PipelineDecoder *)base;
    for (size_t i = 0; i < PASS_COUNT; i++)
        close_pass(decoder->pipeline, &decoder->passes[i]);
    close_pass(decoder->pipeline, &decoder->stepping);
    pool_give(&base->workspace->pool, decoder->scores);
    free(decoder);
}

static bool open_pass(const Pipeline *pipeline, Pass *pass, Error *err)
{
    pass->executions = mem_alloc(pipeline->step_count, sizeof *pass->executions, err);
    return pass->executions != NULL;
}

Decoder *pipeline_decoder_open(const Pipeline *pipeline, Workspace *workspace, Error *err)
{
    PipelineDecoder *decoder = mem_alloc(1, sizeof *decoder, err);
    if (!decoder)
        return NULL;
    decoder->pipeline = pipeline;
    decoder->decoder = (Decoder){.workspace = workspace,
                                 .close = close_decoder,
                                 .open_state = open_state,
                                 .close_state = close_state,
                                 .read = run_steps,
                                 .can_join = unroll_can_join,
                                 .step = unroll_step,
                                 .reorder = unroll_reorder};
    bool ok = open_pass(pipeline, &decoder->stepping, err);
    for (size_t i = 0; ok && i < PASS_COUNT; i++)
        ok = open_pass(pipeline, &decoder->passes[i], err);
    if (ok)
        return &decoder->decoder;
    close_decoder(&decoder->decoder);
    return NULL;
}
