#include "engine/models/transformer_run.h"

#include "engine/base/memory.h"

enum {
    PROMPT_CHUNK = 256
}; /* a multiple of every panel width */

/* A prompt's last token is not read with the rest: it is the first step's input. */
static KvCapacity capacity_for(const Transformer *model, const SearchSpec *spec)
{
    return (KvCapacity){.shared_tokens = spec->source_length - (model->family->encoder ? 0 : 1),
                        .beams = options_width(spec->options),
                        .steps = spec->max_new_tokens};
}

size_t transformer_state_bytes(const Transformer *model, const SearchSpec *spec)
{
    const KvCapacity capacity = capacity_for(model, spec);
    return kv_cache_bytes(&model->kv, &capacity) +
           capacity.beams * model->decoder.size.vocabulary * sizeof(float);
}

bool transformer_state_open(TransformerState *state, const Transformer *model,
                            const SearchSpec *spec, Pool *pool, Error *err)
{
    const KvCapacity capacity = capacity_for(model, spec);
    state->input = spec->source;
    state->read = 0;
    return kv_cache_open(&state->cache, &model->kv, &capacity, pool, err);
}

void transformer_state_close(TransformerState *state)
{
    kv_cache_close(&state->cache);
}

size_t transformer_unread_rows(const TransformerState *state, const Transformer *model)
{
    const size_t unread = state->cache.capacity.shared_tokens - state->read;
    return model->family->encoder ? unread : size_min(unread, PROMPT_CHUNK);
}

bool transformer_pass_open(TransformerPass *pass, const Transformer *model, const Graph *graph,
                           Workspace *workspace, Error *err)
{
    *pass = (TransformerPass){.model = model, .execution = execution_create(graph, workspace, err)};
    return pass->execution != NULL;
}

void transformer_pass_close(TransformerPass *pass)
{
    execution_free(pass->execution);
    free(pass->segments);
    token_list_free(&pass->tokens);
    token_list_free(&pass->positions);
}

static bool clear_rows(TransformerPass *pass, size_t segments, Error *err)
{
    pass->batch.count = pass->tokens.count = pass->positions.count = 0;
    return ARRAY_RESERVE(pass->segments, pass->segment_capacity, segments, err);
}

/* Appends a segment, whose rows are consecutive tokens or else beams. */
static bool add_rows(TransformerPass *pass, Segment segment, const Token *tokens, bool consecutive,
                     Error *err)
{
    const Family *family = pass->model->family;
    const bool skips_padding = family->positions == POSITIONS_SINUSOID_AFTER_PAD;
    const Token pad = (Token)pass->model->architecture.pad_token;
    Token next =
        (Token)(segment.position + family->position_offset) + (skips_padding ? pad + 1 : 0);
    for (size_t row = 0; row < segment.rows; row++) {
        const bool skipped = skips_padding && tokens[row] == pad;
        if (!token_list_append(&pass->positions, skipped ? &pad : &next, 1, err))
            return false;
        next += consecutive && !skipped;
    }
    segment.first_row = pass->tokens.count;
    pass->segments[pass->batch.count++] = segment;
    return token_list_append(&pass->tokens, tokens, segment.rows, err);
}

static void start(TransformerPass *pass)
{
    const Shape shape = shape_vector(pass->tokens.count);
    const Tensor inputs[] = {{DTYPE_I32, shape, pass->tokens.ids},
                             {DTYPE_I32, shape, pass->positions.ids}};
    pass->batch.segments = pass->segments;
    execution_start(pass->execution, inputs, &pass->batch);
}

bool transformer_start_reading(TransformerPass *pass, Decoding *const *batch, size_t count,
                               Error *err)
{
    if (!clear_rows(pass, count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        TransformerState *state = batch[i]->state;
        const Segment segment = {.rows = transformer_unread_rows(state, pass->model),
                                 .position = state->read,
                                 .cache = &state->cache};
        if (!add_rows(pass, segment, state->input + state->read, true, err))
            return false;
        state->read += segment.rows;
    }
    start(pass);
    return true;
}

static float *step(Decoder *decoder, Decoding *const *batch, size_t count, Error *err)
{
    TransformerPass *pass = &((TransformerDecoder *)decoder)->pass;
    if (!clear_rows(pass, count, err))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        TransformerState *state = batch[i]->state;
        const size_t prompt = pass->model->family->encoder ? 0 : state->read;
        const Segment segment = {.rows = search_rows(batch[i]->search),
                                 .position = prompt + state->cache.length,
                                 .cache = &state->cache};
        if (!add_rows(pass, segment, search_last_tokens(batch[i]->search), false, err) ||
            !kv_cache_extend(&state->cache, segment.rows, err))
            return NULL;
    }
    start(pass);
    return execution_finish(pass->execution, err) ? execution_output(pass->execution, 0)->data
                                                  : NULL;
}

static void reorder(void *state, const uint32_t *parents, size_t count)
{
    kv_cache_reorder(&((TransformerState *)state)->cache, parents, count);
}

bool transformer_decoder_open(TransformerDecoder *out, const Transformer *model,
                              Workspace *workspace, Error *err)
{
    out->decoder = (Decoder){model->decoder.size.vocabulary, step, reorder};
    return transformer_pass_open(&out->pass, model, model->stepper, workspace, err);
}
