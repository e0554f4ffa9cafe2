#include "engine/models/transformer/feed.h"

#include "engine/base/memory.h"
#include "engine/models/model.h"
#include "engine/models/transformer/attention_log.h"

enum {
    /* A multiple of every panel width. Prompts are read in chunks of it, and short inputs together
     * up to it. */
    PASS_ROWS = 256,
};

/* What the transformer keeps for one search. Its input goes in the cache's shared part. The known
 * start of its output, but for the last token, then goes on one path that all rows continue. */
typedef struct {
    KvCache cache;
    size_t read;      /* tokens of the input so far */
    AttentionLog log; /* zeroed, unless the work wants its attention */
} TransformerState;

static const Transformer *transformer_of(const Work *work)
{
    return work->model->self;
}

/* The tokens that take the path before the first step. A decoder-only prompt is the input, but for
 * its last token. */
static size_t prefix_rows(const Transformer *model, const SearchSpec *spec)
{
    return (model->family->encoder ? spec->prompt_length - 1 : 0) + spec->given_tokens;
}

static KvCapacity capacity_for(const Transformer *model, const SearchSpec *spec)
{
    return (KvCapacity){.shared_tokens = spec->source_length - (model->family->encoder ? 0 : 1),
                        .beams = options_width(spec->options),
                        .steps =
                            prefix_rows(model, spec) + spec->max_new_tokens - spec->given_tokens};
}

/* More than the values of one row that are alive at once, with its share of attention's scratch. */
static size_t row_bytes(const Transformer *model, const StackSize *size)
{
    const size_t attention = size->heads * size->head_size;
    return (3 * model->architecture.hidden + size_max(3 * size->inner, 6 * attention)) *
           sizeof(float);
}

static bool logs_attention(const Work *work)
{
    return work->wants & WANT_CROSS_ATTENTION && transformer_of(work)->family->encoder;
}

size_t transformer_state_bytes(const Work *work)
{
    const Transformer *model = transformer_of(work);
    const SearchSpec *spec = &work->spec;
    const KvCapacity capacity = capacity_for(model, spec);
    const size_t step_row = row_bytes(model, &model->decoder.size);
    const size_t reading = model->family->encoder
                               ? capacity.shared_tokens * row_bytes(model, &model->encoder.size)
                               : size_min(capacity.shared_tokens, PASS_ROWS) * step_row;
    const size_t prefix = size_min(prefix_rows(model, spec), PASS_ROWS) * step_row;
    const size_t log = logs_attention(work) ? attention_log_bytes(&model->decoder.size, spec) : 0;
    return kv_cache_bytes(&model->kv, &capacity) + log + size_max(reading, prefix) +
           capacity.beams * (step_row + model->decoder.size.vocabulary * sizeof(float));
}

static bool encodes_next(const Work *work)
{
    const Transformer *model = transformer_of(work);
    return model->family->encoder && work->next.graph == model->reader;
}

/* The rows of its next run: its beams, all of an encoder's input, or a chunk of known tokens. */
static size_t next_rows(const Work *work)
{
    if (work->next.is_step)
        return search_rows(work->search);
    return encodes_next(work) ? work->next.unread : size_min(work->next.unread, PASS_ROWS);
}

static void choose_next_run(Work *work)
{
    const Transformer *model = transformer_of(work);
    const TransformerState *state = work->state;
    const size_t prefix = prefix_rows(model, search_spec(work->search));
    const Graph *graph = model->reader;
    size_t unread = state->cache.capacity.shared_tokens - state->read;
    if (unread == 0) {
        unread = prefix - size_min(state->cache.length, prefix);
        graph = unread > 0 ? model->prefix_reader : model->stepper;
    }
    work->next = (NextRun){.graph = graph,
                           .is_step = unread == 0,
                           .unread = unread,
                           .fill = (double)unread / PASS_ROWS};
}

static bool open_work(Work *work, Workspace *workspace, Error *err)
{
    const Transformer *model = transformer_of(work);
    const SearchSpec *spec = search_spec(work->search);
    const KvCapacity capacity = capacity_for(model, spec);
    TransformerState *state = work->state = mem_alloc(1, sizeof *state, err);
    if (!state || !kv_cache_open(&state->cache, &model->kv, &capacity, &workspace->pool, err))
        return false;
    if (logs_attention(work) &&
        !attention_log_open(&state->log, &model->decoder.size, spec, &workspace->pool, err))
        return false;
    choose_next_run(work);
    return search_take_given(work->search, err);
}

static void close_work(Work *work, Workspace *workspace)
{
    TransformerState *state = work->state;
    if (state) {
        kv_cache_close(&state->cache);
        attention_log_close(&state->log, &workspace->pool);
    }
    work->attention = (CrossAttention){0};
    free(state);
}

/* Writes a member's tokens, which are consecutive or else beams, and their positions. */
static void write_rows(const Work *work, const Segment *segment, Token *tokens, Token *positions)
{
    const Transformer *model = transformer_of(work);
    const SearchSpec *spec = search_spec(work->search);
    const bool encodes = encodes_next(work);
    const bool skips_padding = model->family->positions == POSITIONS_SINUSOID_AFTER_PAD;
    const Token pad = (Token)model->architecture.pad_token;
    Token next = transformer_first_position(model) + (Token)segment->position;
    for (size_t row = 0; row < segment->rows; row++) {
        const size_t at = segment->position + row;
        if (work->next.is_step)
            tokens[row] = search_last_tokens(work->search)[row];
        else if (encodes)
            tokens[row] = spec->source[at];
        else
            tokens[row] = at < spec->prompt_length ? spec->prompt[at] : rules_given_token(spec, at);
        /* As in transformers' steps, a decoder's padding still uses up its position. */
        const bool skipped = skips_padding && tokens[row] == pad;
        positions[row] = skipped ? pad : next;
        next += !work->next.is_step && !(skipped && encodes);
    }
}

/* A step adds a slot to each beam's path, and a prefix adds one for each token to a single path. */
static bool add_slots(const Work *work, const Segment *segment, Error *err)
{
    if (work->next.is_step)
        return kv_cache_extend(segment->cache, segment->rows, err);
    const bool is_prefix = work->next.graph == transformer_of(work)->prefix_reader;
    bool ok = true;
    for (size_t row = 0; is_prefix && ok && row < segment->rows; row++)
        ok = kv_cache_extend(segment->cache, 1, err);
    return ok;
}

static bool begin_run(Run *run, Error *err)
{
    size_t rows = 0;
    for (size_t i = 0; i < run->count; i++)
        rows += next_rows(run->members[i]);
    RaggedBatch *batch = run->scratch =
        pool_take(&run->workspace->pool,
                  sizeof *batch + run->count * sizeof(Segment) + 2 * rows * sizeof(Token), err);
    if (!batch)
        return false;
    Segment *segments = (Segment *)(batch + 1);
    Token *tokens = (Token *)(segments + run->count);
    Token *positions = tokens + rows;
    *batch = (RaggedBatch){segments, run->count};

    for (size_t i = 0, row = 0; i < run->count; row += segments[i++].rows) {
        const Work *work = run->members[i];
        TransformerState *state = work->state;
        const size_t prompt = transformer_of(work)->family->encoder ? 0 : state->read;
        segments[i] = (Segment){.first_row = row,
                                .rows = next_rows(work),
                                .position = prompt + state->cache.length,
                                .cache = &state->cache};
        if (work->next.is_step && logs_attention(work))
            segments[i].weight_sums = attention_log_begin_step(&state->log, segments[i].rows);
        write_rows(work, &segments[i], tokens + row, positions + row);
        if (!add_slots(work, &segments[i], err))
            return false;
    }
    const Tensor inputs[] = {{DTYPE_I32, shape_vector(rows), tokens},
                             {DTYPE_I32, shape_vector(rows), positions}};
    execution_start(run->execution, inputs, batch);
    return true;
}

static bool end_run(Run *run, Error *err)
{
    (void)err;
    if (run->members[0]->next.is_step)
        run->scores = execution_output(run->execution, 0)->data;
    return true;
}

static bool take_outputs(const Run *run, Work *work, Error *err)
{
    (void)run, (void)err;
    TransformerState *state = work->state;
    static const uint32_t all_from_first[MAX_BEAMS] = {0};
    const size_t rows = search_rows(work->search);
    if (work->next.is_step && logs_attention(work))
        work->attention = attention_log_end_step(&state->log, work->search);
    if (work->next.is_step)
        kv_cache_reorder(&state->cache, search_parents(work->search), rows);
    else if (work->next.graph == transformer_of(work)->reader)
        state->read += next_rows(work);
    else if (work->next.unread <= PASS_ROWS)
        kv_cache_reorder(&state->cache, all_from_first, rows);
    choose_next_run(work);
    return true;
}

const Decoder transformer_decoder = {.open_work = open_work,
                                     .close_work = close_work,
                                     .begin_run = begin_run,
                                     .end_run = end_run,
                                     .take_outputs = take_outputs};
