#include "engine/models/transformer/feed.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/model.h"
#include "engine/models/transformer/attention_log.h"
#include "engine/models/transformer/history.h"

enum {
    PASS_ROWS = 256, /* prompts are read in chunks of it, and short inputs together up to it */

    /* Where a decoder-only search has one row, so many of its tokens join the shared cache. They
     * then have the bits that they would as a prompt, such as a conversation's next. */
    APPENDED_TOKENS = 512,
};

/* What the transformer keeps for one unit of work. An encoder's output goes in the cache's shared
 * part, as do a decoder-only model's first tokens. The decoder's other known tokens go on one path,
 * which all rows continue. */
typedef struct {
    KvCache cache;
    bool is_encoded;
    size_t read;      /* tokens that the decoder has had in this pass */
    AttentionLog log; /* zeroed, unless the work wants its attention */
    float *alignment; /* or NULL */
    History history;  /* zeroed, unless the work wants it */
} TransformerState;

static const Transformer *transformer_of(const Work *work)
{
    return work->model->self;
}

static bool has_encoder(const Work *work)
{
    return transformer_of(work)->family->encoder;
}

static bool listens(const Work *work)
{
    return family_listens(transformer_of(work)->family);
}

/* The tokens that are read before the first step, which takes the last that is known. */
static size_t known_tokens(const SearchSpec *spec)
{
    return spec->options ? spec->prompt_length - 1 + spec->given_tokens : spec->prompt_length;
}

static KvCapacity capacity_for(const Work *work)
{
    const SearchSpec *spec = work_largest_spec(work);
    const size_t beams = spec->options ? options_width(spec->options) : 1;
    const size_t steps = spec->options ? spec->max_new_tokens : 1;
    if (has_encoder(work)) {
        /* A later pass may read all the tokens of a search, its last too. */
        const size_t tokens = spec->prompt_length + steps - (work->largest_pass ? 0 : 1);
        const SpeechInput *speech = work->inputs;
        return (KvCapacity){listens(work) ? speech->frames / 2 : spec->source_length, beams,
                            tokens};
    }
    const size_t appended = beams == 1 ? size_min(steps, APPENDED_TOKENS) : 0;
    return (KvCapacity){spec->prompt_length - 1 + appended, beams, steps - appended};
}

/* How many of the decoder's own tokens go in the shared cache. */
static size_t shared_room(const Work *work)
{
    const TransformerState *state = work->state;
    return has_encoder(work) ? 0 : state->cache.capacity.shared_tokens;
}

static bool logs_attention(const Work *work)
{
    return work->wants & WANT_CROSS_ATTENTION && has_encoder(work) && !listens(work);
}

static bool wants_alignment(const Work *work)
{
    return work->wants & WANT_ALIGNMENT && listens(work) && transformer_of(work)->report_count > 0;
}

/* Scores need every token to be read. */
static bool keeps_history(const Work *work)
{
    return work->wants & WANT_HISTORY && !has_encoder(work) && work->scored.count == 0;
}

static size_t alignment_bytes(const Work *work, size_t tokens, const KvCapacity *capacity)
{
    return transformer_of(work)->report_count * tokens * capacity->shared_tokens * sizeof(float);
}

size_t transformer_state_bytes(const Work *work)
{
    const Transformer *model = transformer_of(work);
    const SearchSpec *spec = work_largest_spec(work);
    const KvCapacity capacity = capacity_for(work);
    const size_t step_row = transformer_row_bytes(model, &model->decoder);
    const size_t logits = model->decoder.size.vocabulary * sizeof(float);
    const size_t encoding =
        has_encoder(work) ? capacity.shared_tokens * transformer_row_bytes(model, &model->encoder)
                          : 0;
    const size_t known = work->largest_pass ? capacity.steps : known_tokens(spec);
    const size_t reading =
        size_min(known, PASS_ROWS) * step_row + size_min(work->scored.count, PASS_ROWS) * logits;
    const size_t log = logs_attention(work) ? attention_log_bytes(&model->decoder.size, spec) : 0;
    const size_t alignment =
        wants_alignment(work) ? alignment_bytes(work, capacity.steps, &capacity) : 0;
    const size_t history = keeps_history(work) ? history_bytes(&capacity) : 0;
    return kv_cache_bytes(&model->kv, &capacity) + log + alignment + history +
           size_max(encoding, reading) + capacity.beams * (step_row + logits);
}

static bool encodes_next(const Work *work)
{
    const TransformerState *state = work->state;
    return has_encoder(work) && !state->is_encoded;
}

/* The rows of its next run: its beams, all of an encoder's input, or a chunk of known tokens. */
static size_t next_rows(const Work *work)
{
    if (work->next.is_step)
        return search_rows(work->search);
    return encodes_next(work) ? work->next.unread : size_min(work->next.unread, PASS_ROWS);
}

static size_t scored_end(const Work *work)
{
    return work->scored.count > 0 ? work->scored.first + work->scored.count : 0;
}

static NextRun reading_run(const Graph *graph, size_t unread)
{
    return (NextRun){.graph = graph, .unread = unread, .fill = (double)unread / PASS_ROWS};
}

static NextRun choose_next_run(const Work *work)
{
    const Transformer *model = transformer_of(work);
    const TransformerState *state = work->state;
    if (encodes_next(work)) {
        NextRun next = reading_run(model->reader, state->cache.capacity.shared_tokens);
        next.fill += listens(work); /* frames are not ragged, so they run alone */
        return next;
    }
    const size_t known = known_tokens(&work->spec);
    if (state->read >= known)
        return (NextRun){.graph = work->search ? model->stepper : NULL, .is_step = work->search};

    const bool is_shared = state->read < shared_room(work);
    const size_t end = is_shared ? size_min(known, shared_room(work)) : known;
    const Graph *graph = is_shared ? model->reader : model->prefix_reader;
    const bool scores = state->read < scored_end(work) || state->alignment;
    return reading_run(scores ? model->scorer : graph, end - state->read);
}

static bool begin_pass(Work *work, Workspace *workspace, Error *err)
{
    TransformerState *state = work->state;
    kv_cache_clear_paths(&state->cache);
    pool_give(&workspace->pool, state->alignment);
    work->alignment = state->alignment = NULL;
    work->cached_tokens = state->read =
        history_restore(&state->history, work->spec.prompt, work->spec.prompt_length - 1);
    if (wants_alignment(work) && !work->search) {
        const size_t bytes =
            alignment_bytes(work, work->spec.prompt_length, &state->cache.capacity);
        work->alignment = state->alignment = pool_take(&workspace->pool, bytes, err);
        if (!state->alignment)
            return false;
        memset(state->alignment, 0, bytes);
    }
    work->next = choose_next_run(work);
    return !work->search || search_take_given(work->search, err);
}

static bool open_work(Work *work, Workspace *workspace, Error *err)
{
    const Transformer *model = transformer_of(work);
    const KvCapacity capacity = capacity_for(work);
    TransformerState *state = work->state = mem_alloc(1, sizeof *state, err);
    if (!state || !kv_cache_open(&state->cache, &model->kv, &capacity, &workspace->pool, err))
        return false;
    if (logs_attention(work) &&
        !attention_log_open(&state->log, &model->decoder.size, &work->spec, &workspace->pool, err))
        return false;
    if (keeps_history(work) && (!kv_cache_take_shared(&state->cache, err) ||
                                !history_open(&state->history, work, &state->cache, err)))
        return false;
    return begin_pass(work, workspace, err);
}

static void close_work(Work *work, Workspace *workspace)
{
    TransformerState *state = work->state;
    if (state) {
        history_save(&state->history, size_min(state->read, shared_room(work)));
        history_close(&state->history);
        kv_cache_close(&state->cache);
        attention_log_close(&state->log, &workspace->pool);
        pool_give(&workspace->pool, state->alignment);
    }
    work->attention = (CrossAttention){0};
    work->alignment = NULL;
    free(state);
}

/* Writes a member's tokens for the decoder, which are consecutive or else beams, and their
 * positions. */
static void write_rows(const Work *work, const Segment *segment, Token *tokens, Token *positions)
{
    const Transformer *model = transformer_of(work);
    const SearchSpec *spec = &work->spec;
    const Token pad = (Token)model->architecture.pad_token;
    for (size_t row = 0; row < segment->rows; row++) {
        const size_t at = segment->position + (work->next.is_step ? 0 : row);
        if (work->next.is_step)
            tokens[row] = search_last_tokens(work->search)[row];
        else
            tokens[row] = at < spec->prompt_length ? spec->prompt[at] : rules_given_token(spec, at);
        /* As in transformers' steps, a decoder's padding still uses up its position. */
        const bool is_skipped = family_skips_padding(model->family) && tokens[row] == pad;
        positions[row] = is_skipped ? pad : transformer_first_position(model) + (Token)at;
    }
    const TransformerState *state = work->state;
    if (segment->appends && state->history.tokens)
        memcpy(state->history.tokens + segment->position, tokens, segment->rows * sizeof *tokens);
}

static void write_encoder_rows(const Work *work, size_t rows, Token *tokens, Token *positions)
{
    const SpeechInput *speech = listens(work) ? work->inputs : NULL;
    if (speech)
        memset(tokens, 0, rows * sizeof *tokens);
    else
        memcpy(tokens, work->spec.source, rows * sizeof *tokens);
    if (speech && speech->positions)
        memcpy(positions, speech->positions, rows * sizeof *positions);
    else
        transformer_number_tokens(transformer_of(work), tokens, rows, positions);
}

/* A step adds a slot to each beam's path, and a prefix adds one for each token to a single path. */
static bool add_slots(const Work *work, const Segment *segment, Error *err)
{
    if (segment->appends)
        return true;
    if (work->next.is_step)
        return kv_cache_extend(segment->cache, segment->rows, err);
    bool ok = true;
    for (size_t row = 0; ok && row < segment->rows; row++)
        ok = kv_cache_extend(segment->cache, 1, err);
    return ok;
}

static Segment describe_segment(const Work *work, size_t first_row)
{
    TransformerState *state = work->state;
    const size_t columns = state->cache.capacity.shared_tokens;
    Segment segment = {.first_row = first_row,
                       .rows = next_rows(work),
                       .position = state->read,
                       .cache = &state->cache,
                       .appends = state->read < shared_room(work)};
    const SpeechInput *speech = listens(work) ? work->inputs : NULL;
    if (speech)
        segment.input_bias = speech->key_bias;
    if (work->next.is_step && logs_attention(work)) {
        segment.weight_sums = attention_log_begin_step(&state->log, segment.rows);
        segment.weight_stride = segment.rows * columns;
    } else if (state->alignment) {
        segment.weight_sums = state->alignment + state->read * columns;
        segment.weight_stride = work->spec.prompt_length * columns;
    }
    const size_t first = size_max(work->scored.first, state->read);
    const size_t end = size_min(scored_end(work), state->read + segment.rows);
    if (first < end) {
        segment.first_wanted = first - state->read;
        segment.wanted = end - first;
    }
    return segment;
}

static bool begin_run(Run *run, Error *err)
{
    Work *first = run->members[0];
    const SpeechInput *speech = encodes_next(first) && listens(first) ? first->inputs : NULL;
    const size_t bins = transformer_of(first)->architecture.mel_bins;
    size_t rows = 0;
    for (size_t i = 0; i < run->count; i++)
        rows += next_rows(run->members[i]);
    const size_t bytes = sizeof(RaggedBatch) + run->count * sizeof(Segment) +
                         2 * rows * sizeof(Token) +
                         (speech ? speech->frames * bins * sizeof(float) : 0);
    RaggedBatch *batch = run->scratch = pool_take(&run->workspace->pool, bytes, err);
    if (!batch)
        return false;
    Segment *segments = (Segment *)(batch + 1);
    Token *tokens = (Token *)(segments + run->count);
    Token *positions = tokens + rows;
    *batch = (RaggedBatch){segments, run->count};

    for (size_t i = 0, row = 0; i < run->count; row += segments[i++].rows) {
        const Work *work = run->members[i];
        segments[i] = describe_segment(work, row);
        if (!kv_cache_take_shared(segments[i].cache, err))
            return false;
        if (encodes_next(work)) {
            write_encoder_rows(work, segments[i].rows, tokens + row, positions + row);
            continue;
        }
        write_rows(work, &segments[i], tokens + row, positions + row);
        if (!add_slots(work, &segments[i], err))
            return false;
    }
    Tensor inputs[] = {{DTYPE_I32, shape_vector(rows), tokens},
                       {DTYPE_I32, shape_vector(rows), positions}};
    if (speech) {
        inputs[0] = (Tensor){DTYPE_F32, shape_matrix(speech->frames, bins), positions + rows};
        if (!speech->write_features(first, run->workspace, inputs[0].data, err))
            return false;
    }
    execution_start(run->execution, inputs, batch);
    return true;
}

static void hand_out_scores(const Run *run, size_t vocabulary)
{
    const RaggedBatch *batch = run->scratch;
    float *logits = execution_output(run->execution, 0)->data;
    for (size_t i = 0; i < run->count; i++) {
        Work *work = run->members[i];
        const Segment *segment = &batch->segments[i];
        const size_t first = segment->position + segment->first_wanted;
        for (size_t row = 0; row < segment->wanted; row++, logits += vocabulary)
            work->scored.take(work, run->workspace->kernels, first + row, logits);
    }
}

static bool end_run(Run *run, Error *err)
{
    (void)err;
    const Transformer *model = transformer_of(run->members[0]);
    if (run->graph == model->stepper) {
        run->scores = execution_output(run->execution, 0)->data;
        run->screen = model->decoder.screen;
        run->screened = run->screen ? execution_output(run->execution, 1)->data : NULL;
    } else if (run->graph == model->scorer) {
        hand_out_scores(run, model->decoder.size.vocabulary);
    }
    return true;
}

static bool take_outputs(const Run *run, Work *work, Error *err)
{
    (void)run, (void)err;
    static const uint32_t all_from_first[MAX_BEAMS] = {0};
    TransformerState *state = work->state;
    const bool was_step = work->next.is_step;
    if (encodes_next(work))
        state->is_encoded = true;
    else
        state->read += was_step ? 1 : next_rows(work);
    if (was_step && logs_attention(work))
        work->attention = attention_log_end_step(&state->log, work->search);

    work->next = choose_next_run(work);
    /* Once the first token is out, others with the same start need not wait for the last. */
    if (was_step && state->read == known_tokens(&work->spec) + 2)
        history_save(&state->history, size_min(state->read, shared_room(work)));
    if (work->next.is_step && state->cache.length > 0)
        kv_cache_reorder(&state->cache, was_step ? search_parents(work->search) : all_from_first,
                         search_rows(work->search));
    return true;
}

const Decoder transformer_decoder = {.open_work = open_work,
                                     .close_work = close_work,
                                     .begin_pass = begin_pass,
                                     .begin_run = begin_run,
                                     .end_run = end_run,
                                     .take_outputs = take_outputs};
