#include "engine/models/transformer_run.h"

#include "engine/base/memory.h"

enum {
    PROMPT_CHUNK = 256,     /* a multiple of every panel width */
    SHORT_INPUT_ROWS = 128, /* up to this, reading an input costs about as much as a step or two */
    PASS_ROWS = 256,        /* of short inputs that are read together in one turn */
    NODES_PER_TURN = 32,    /* of a long input, while no stream waits for its next step */
};

/* What the transformer keeps for one search. */
typedef struct {
    KvCache cache;
    const Token *input;
    size_t read; /* tokens of it so far */
} TransformerState;

/* One run of one of the graphs. */
typedef struct {
    const Transformer *model;
    Execution *execution;
    Segment *segments;
    size_t segment_capacity;
    RaggedBatch batch;
    TokenList tokens;
    TokenList positions;
} TransformerPass;

typedef struct {
    Decoder decoder;
    const Transformer *model;
    TransformerPass step_pass;
    TransformerPass short_pass;
    TransformerPass long_pass;
    Decoding *long_reader; /* whose input the long pass is part way through */
} TransformerDecoder;

/* A prompt's last token is not read with the rest: it is the first step's input. */
static KvCapacity capacity_for(const Transformer *model, const SearchSpec *spec)
{
    return (KvCapacity){.shared_tokens = spec->source_length - (model->family->encoder ? 0 : 1),
                        .beams = options_width(spec->options),
                        .steps = spec->max_new_tokens};
}

/* More than the values of one row that are alive at once, with its share of attention's scratch. */
static size_t row_bytes(const Transformer *model, const StackSize *size)
{
    const size_t attention = size->heads * size->head_size;
    return (3 * model->architecture.hidden + size_max(3 * size->inner, 6 * attention)) *
           sizeof(float);
}

size_t transformer_state_bytes(const Transformer *model, const SearchSpec *spec)
{
    const KvCapacity capacity = capacity_for(model, spec);
    const size_t step_row = row_bytes(model, &model->decoder.size);
    const size_t reading = model->family->encoder
                               ? capacity.shared_tokens * row_bytes(model, &model->encoder.size)
                               : size_min(capacity.shared_tokens, PROMPT_CHUNK) * step_row;
    return kv_cache_bytes(&model->kv, &capacity) + reading +
           capacity.beams * (step_row + model->decoder.size.vocabulary * sizeof(float));
}

/* The rows of the next pass over its input: all of an encoder's, or a chunk of a prompt. */
static size_t unread_rows(const Decoding *decoding, const Transformer *model)
{
    const TransformerState *state = decoding->state;
    const size_t unread = state->cache.capacity.shared_tokens - state->read;
    return model->family->encoder ? unread : size_min(unread, PROMPT_CHUNK);
}

static bool open_state(Decoder *decoder, Decoding *decoding, Error *err)
{
    const Transformer *model = ((TransformerDecoder *)decoder)->model;
    const SearchSpec *spec = search_spec(decoding->search);
    const KvCapacity capacity = capacity_for(model, spec);
    TransformerState *state = decoding->state = mem_alloc(1, sizeof *state, err);
    if (!state)
        return false;
    state->input = spec->source;
    decoding->is_read = capacity.shared_tokens == 0;
    return kv_cache_open(&state->cache, &model->kv, &capacity, &decoder->workspace->pool, err);
}

static void close_state(Decoder *base, Decoding *decoding)
{
    TransformerDecoder *decoder = (TransformerDecoder *)base;
    TransformerState *state = decoding->state;
    if (decoding == decoder->long_reader) {
        execution_end(decoder->long_pass.execution);
        decoder->long_reader = NULL;
    }
    if (state)
        kv_cache_close(&state->cache);
    free(state);
}

static bool open_pass(TransformerPass *pass, const Transformer *model, const Graph *graph,
                      Workspace *workspace, Error *err)
{
    *pass = (TransformerPass){.model = model, .execution = execution_create(graph, workspace, err)};
    return pass->execution != NULL;
}

static void close_pass(TransformerPass *pass)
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

/* Starts the reader graph on each state's unread rows, and counts them as read. */
static bool start_reading(TransformerPass *pass, Decoding *const *batch, size_t count, Error *err)
{
    if (!clear_rows(pass, count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        TransformerState *state = batch[i]->state;
        const Segment segment = {.rows = unread_rows(batch[i], pass->model),
                                 .position = state->read,
                                 .cache = &state->cache};
        if (!add_rows(pass, segment, state->input + state->read, true, err))
            return false;
        state->read += segment.rows;
    }
    start(pass);
    return true;
}

/* An input that is part way through is long, even if little of it is left. */
static bool is_short(const Decoding *decoding)
{
    const TransformerState *state = decoding->state;
    return state->cache.capacity.shared_tokens <= SHORT_INPUT_ROWS;
}

static void read_short_inputs(TransformerDecoder *decoder, Decoding **unread, size_t unread_count)
{
    size_t count = 0;
    size_t rows = 0;
    for (size_t i = 0; i < unread_count; i++) {
        if (!is_short(unread[i]))
            continue;
        rows += unread_rows(unread[i], decoder->model);
        if (rows > PASS_ROWS)
            break;
        unread[count++] = unread[i];
    }

    Error err;
    TransformerPass *pass = &decoder->short_pass;
    const bool ok = count == 0 || (start_reading(pass, unread, count, &err) &&
                                   execution_finish(pass->execution, &err));
    execution_end(pass->execution);
    for (size_t i = 0; i < count; i++) {
        unread[i]->is_read = true;
        if (!ok)
            decoding_fail(unread[i], &err);
    }
}

static void read_long_input(TransformerDecoder *decoder, Decoding *decoding, size_t nodes)
{
    Error *err = &decoding->error;
    Execution *execution = decoder->long_pass.execution;
    bool ok = decoder->long_reader || start_reading(&decoder->long_pass, &decoding, 1, err);
    decoder->long_reader = decoding;
    while (ok && nodes-- > 0 && !execution_is_done(execution) && !atomic_load(decoding->stopped))
        ok = execution_step(execution, err);
    decoding->failed = !ok;
    if (ok && execution_is_done(execution)) {
        decoder->long_reader = NULL;
        decoding->is_read = unread_rows(decoding, decoder->model) == 0;
    }
}

/* Long inputs are read one at a time, and a running stream waits for only one of their nodes. */
static void read_inputs(Decoder *base, Decoding **unread, size_t count, bool stream_waits)
{
    TransformerDecoder *decoder = (TransformerDecoder *)base;
    Decoding *long_input = decoder->long_reader;
    for (size_t i = 0; i < count && !long_input; i++)
        long_input = is_short(unread[i]) ? NULL : unread[i];
    read_short_inputs(decoder, unread, count);
    if (long_input)
        read_long_input(decoder, long_input, stream_waits ? 1 : NODES_PER_TURN);
}

static float *step(Decoder *decoder, Decoding *const *batch, size_t count, Error *err)
{
    TransformerPass *pass = &((TransformerDecoder *)decoder)->step_pass;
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

static bool reorder(Decoder *decoder, Decoding *decoding, Error *err)
{
    (void)decoder, (void)err;
    TransformerState *state = decoding->state;
    kv_cache_reorder(&state->cache, search_parents(decoding->search),
                     search_rows(decoding->search));
    return true;
}

static void close_decoder(Decoder *base)
{
    TransformerDecoder *decoder = (TransformerDecoder *)base;
    close_pass(&decoder->step_pass);
    close_pass(&decoder->short_pass);
    close_pass(&decoder->long_pass);
    free(decoder);
}

Decoder *transformer_decoder_open(const Transformer *model, Workspace *workspace, Error *err)
{
    TransformerDecoder *decoder = mem_alloc(1, sizeof *decoder, err);
    if (!decoder)
        return NULL;
    decoder->model = model;
    decoder->decoder = (Decoder){.workspace = workspace,
                                 .close = close_decoder,
                                 .open_state = open_state,
                                 .close_state = close_state,
                                 .read = read_inputs,
                                 .step = step,
                                 .reorder = reorder};
    if (open_pass(&decoder->step_pass, model, model->stepper, workspace, err) &&
        open_pass(&decoder->short_pass, model, model->reader, workspace, err) &&
        open_pass(&decoder->long_pass, model, model->reader, workspace, err))
        return &decoder->decoder;
    close_decoder(&decoder->decoder);
    return NULL;
}
