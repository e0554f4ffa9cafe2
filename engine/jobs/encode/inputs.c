/* Turns a request's inputs into windows of tokens that the model can read. */
#include <inttypes.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/jobs/encode/encode_job.h"
#include "engine/text/tokenizer/encoding_chain.h"

typedef struct {
    EncodeJob *job;
    const EncodeRequest *request;
    const TextEncoder *encoder;
    Reading *reading; /* of the input at hand */
    size_t prompt_tokens;
    Error *err;

    /* Kept from one input to the next. */
    Span tokenized; /* the text that `first` has */
    TokenList first, second;
    RangeList ranges;
    FramedText framed;
    Buffer joined, lowered;
} Reader;

static bool check_ids(const char *what, const TokenList *list, size_t count, Error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        if ((size_t)list->ids[i] >= count)
            return error_set(err, ERR_INVALID, "the model's %s go from 0 to %zu, and this has %d",
                             what, count - 1, list->ids[i]);
    }
    return true;
}

/* Adds what is in `framed`, and empties that. */
static bool add_window(Reader *reader, size_t first_token, bool has_types)
{
    EncodeJob *job = reader->job;
    const TextEncoder *encoder = reader->encoder;
    FramedText *framed = &reader->framed;
    Error *err = reader->err;
    const size_t count = framed->ids.count, bytes = count * sizeof(Token);
    has_types &= encoder->type_count > 0;
    if (count == 0)
        return error_set(err, ERR_INVALID, "it has no tokens");
    if (!check_ids("ids", &framed->ids, encoder->vocabulary, err) ||
        (has_types && !check_ids("type ids", &framed->types, encoder->type_count, err)) ||
        !ARRAY_RESERVE(job->windows, job->window_capacity, job->job.task_count + 1, err))
        return false;

    const size_t rows = encoder->task == ENCODER_LABELS_TOKENS ? count : 1;
    const EncoderInput input = {
        .ids = arena_copy(&job->arena, framed->ids.ids, bytes, err),
        .types = has_types ? arena_copy(&job->arena, framed->types.ids, bytes, err) : NULL,
        .count = count,
        .prompt_tokens = size_min(reader->prompt_tokens, count - 1),
        .out = arena_alloc(&job->arena, rows * encoder->width, sizeof(float), err)};
    job->windows[job->job.task_count++] = (Window){input, first_token};
    reader->reading->result.values = input.out;
    reader->reading->result.tokens += count;
    reader->reading->window_count++;
    framed->ids.count = framed->types.count = 0;
    return input.ids && input.out && (input.types || !has_types);
}

static bool refuse_length(const Reader *reader, size_t count, const char *advice)
{
    return error_set(reader->err, ERR_INVALID,
                     "it has %zu tokens, and the model reads at most %zu%s", count,
                     reader->encoder->max_tokens, advice);
}

static bool append_numbers(const int64_t *numbers, size_t count, TokenList *out, Error *err)
{
    for (size_t i = 0; numbers && i < count; i++) {
        if (numbers[i] < 0 || numbers[i] > INT32_MAX)
            return error_set(err, ERR_INVALID, "%" PRId64 " is not an id", numbers[i]);
        if (!token_list_append(out, &(Token){(Token)numbers[i]}, 1, err))
            return false;
    }
    return true;
}

static bool read_ids(Reader *reader, const EncodeInput *input)
{
    if (input->id_count > reader->encoder->max_tokens)
        return refuse_length(reader, input->id_count, "");
    return append_numbers(input->ids, input->id_count, &reader->framed.ids, reader->err) &&
           append_numbers(input->types, input->id_count, &reader->framed.types, reader->err) &&
           add_window(reader, 0, input->types != NULL);
}

static bool tokenize(Reader *reader, const char *prompt, Span text, TokenList *out)
{
    if (*prompt) {
        buffer_resize(&reader->joined, 0);
        buffer_append_text(&reader->joined, prompt);
        buffer_append(&reader->joined, text.data, text.size);
        text = (Span){buffer_text(&reader->joined), reader->joined.size};
    }
    if (reader->encoder->lowers_case) {
        buffer_resize(&reader->lowered, 0);
        unicode_lowercase(text, &reader->lowered);
        text = (Span){buffer_text(&reader->lowered), reader->lowered.size};
    }
    out->count = 0;
    return buffer_check(&reader->joined, reader->err) &&
           buffer_check(&reader->lowered, reader->err) &&
           tokenizer_encode(reader->encoder->tokenizer, text.data, text.size,
                            &(EncodeOptions){.bare = true, .plain = true}, out, NULL, reader->err);
}

/* The tokens that are left for the text itself; 0 after an error. */
static size_t find_room(const Reader *reader, bool is_pair)
{
    const size_t frame = tokenizer_frame_size(reader->encoder->tokenizer, is_pair);
    if (frame < reader->encoder->max_tokens)
        return reader->encoder->max_tokens - frame;
    refuse_length(reader, frame, ", with no text at all");
    return 0;
}

static bool read_text(Reader *reader, const EncodeInput *input)
{
    const EncodeSettings *settings = &reader->job->settings;
    const bool is_pair = input->pair.data != NULL;
    const bool is_known = reader->tokenized.data && input->text.data == reader->tokenized.data &&
                          input->text.size == reader->tokenized.size;
    const size_t room = find_room(reader, is_pair);
    reader->tokenized = input->text;
    reader->second.count = 0;
    if (room == 0 ||
        !(is_known || tokenize(reader, settings->prompt, input->text, &reader->first)) ||
        (is_pair && !tokenize(reader, "", input->pair, &reader->second)))
        return false;

    TokenList first = reader->first, second = reader->second;
    const size_t most_second = reader->request->max_pair_tokens;
    if (most_second > 0)
        second.count = size_min(second.count, most_second);
    const size_t count = first.count + second.count;
    if (count > room && !settings->truncates && most_second == 0)
        return refuse_length(reader, reader->encoder->max_tokens - room + count,
                             "; split it, or set 'truncate' to leave out its end");
    cut_pair(&first, &second, room);
    reader->reading->result.truncated =
        first.count < reader->first.count || second.count < reader->second.count;
    if (settings->keeps_end && first.count > 0)
        first.ids += reader->first.count - first.count;
    if (settings->keeps_end && second.count > 0)
        second.ids += reader->second.count - second.count;
    return tokenizer_frame(reader->encoder->tokenizer, &first, is_pair ? &second : NULL,
                           &reader->framed, reader->err) &&
           add_window(reader, 0, is_pair);
}

/* Keeps the text and its tokens' places, and covers it with windows that overlap. */
static bool read_for_entities(Reader *reader, Span text)
{
    const Tokenizer *tokenizer = reader->encoder->tokenizer;
    Reading *reading = reader->reading;
    Arena *arena = &reader->job->arena;
    Error *err = reader->err;
    const size_t room = find_room(reader, false);
    reader->first.count = reader->ranges.count = 0;
    if (room == 0 || !tokenizer_locate(tokenizer, text, &reader->first, &reader->ranges, err))
        return false;
    const size_t count = reading->count = reader->first.count;
    if (count == 0)
        return true;
    reading->text = (Span){arena_copy(arena, text.data, text.size, err), text.size};
    reading->ids = arena_copy(arena, reader->first.ids, count * sizeof(Token), err);
    reading->ranges = arena_copy(arena, reader->ranges.items, count * sizeof(TextRange), err);
    if (!reading->text.data || !reading->ids || !reading->ranges)
        return false;

    for (size_t start = 0;; start += room - reader->job->settings.stride) {
        const TokenList part = {reader->first.ids + start, .count = size_min(room, count - start)};
        if (!tokenizer_frame(tokenizer, &part, NULL, &reader->framed, err) ||
            !add_window(reader, start, false))
            return false;
        if (start + part.count == count)
            return true;
    }
}

static bool read_input(Reader *reader, const EncodeInput *input)
{
    reader->reading->first_window = reader->job->job.task_count;
    if (input->ids)
        return read_ids(reader, input);
    if (!reader->encoder->tokenizer)
        return error_set(reader->err, ERR_INVALID,
                         "the model has no tokenizer; send 'input_ids' to its /infer");
    if (input->pair.data && reader->encoder->task != ENCODER_CLASSIFIES)
        return error_set(reader->err, ERR_INVALID,
                         "only a model that classifies texts takes pairs");
    return reader->job->finds_entities ? read_for_entities(reader, input->text)
                                       : read_text(reader, input);
}

/* As sentence-transformers counts them: on their own, with the token that opens the frame. */
static bool count_prompt_tokens(Reader *reader)
{
    const char *prompt = reader->job->settings.prompt;
    const Tokenizer *tokenizer = reader->encoder->tokenizer;
    const EncodeRequest *request = reader->request;
    if (!*prompt || reader->encoder->pools_prompt || !tokenizer || request->input_count == 0 ||
        request->inputs[0].ids)
        return true;
    if (!tokenize(reader, "", span_of(prompt), &reader->second))
        return false;
    reader->prompt_tokens = tokenizer_opening_size(tokenizer) + reader->second.count;
    return true;
}

/* Each input is tokenized with the prompt, so a long one would multiply the work. */
static bool check_prompt(const Reader *reader)
{
    enum {
        MOST_BYTES_PER_TOKEN = 16
    };
    const size_t size = strlen(reader->job->settings.prompt);
    return size <= MOST_BYTES_PER_TOKEN * reader->encoder->max_tokens ||
           error_set(reader->err, ERR_INVALID,
                     "the prompt has %zu bytes, which leaves no room for a text in %zu tokens",
                     size, reader->encoder->max_tokens);
}

bool encode_read_inputs(EncodeJob *job, const EncodeRequest *request, Error *err)
{
    Reader reader = {.job = job, .request = request, .encoder = job->encoder, .err = err};
    job->readings = arena_alloc(&job->arena, request->input_count, sizeof(Reading), err);
    job->reading_count = request->input_count;
    bool ok = job->readings && check_prompt(&reader) && count_prompt_tokens(&reader);
    for (size_t i = 0; ok && i < request->input_count; i++) {
        reader.reading = &job->readings[i];
        ok = read_input(&reader, &request->inputs[i]);
        if (!ok && request->noun)
            error_format_prefix(err, "%s %zu", request->noun, i);
    }
    token_list_free(&reader.first);
    token_list_free(&reader.second);
    token_list_free(&reader.framed.ids);
    token_list_free(&reader.framed.types);
    mem_free(reader.ranges.items);
    buffer_free(&reader.joined);
    buffer_free(&reader.lowered);
    return ok;
}
