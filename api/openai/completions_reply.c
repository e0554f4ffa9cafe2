/* /v1/completions: its replies, whole or in chunks. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

#include "api/codec/json_writer.h"
#include "api/generate_reply.h"
#include "api/openai/completions.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

static bool start(Exchange *exchange, Error *err)
{
    Completion *completion = exchange->state;
    completion->created = time(NULL);
    if (getentropy(&completion->id, sizeof completion->id) != 0)
        return error_set(err, ERR_SYSTEM, "the system gave no random id");
    return exchange->dialect->read_body(exchange, err) &&
           openai_read_request(exchange, exchange->json.root, completion, err);
}

/* Opens a reply or a chunk, and its list of choices. */
static void open_choices(Exchange *exchange)
{
    const Completion *completion = exchange->state;
    Buffer *out = &exchange->reply.body;
    buffer_printf(out,
                  "{\"id\":\"cmpl-%016" PRIx64 "\",\"object\":\"text_completion\","
                  "\"created\":%" PRId64 ",\"model\":",
                  completion->id, completion->created);
    json_put_text(out, exchange->served.name);
    buffer_append_text(out, ",\"choices\":[");
}

static const char *truncation(bool truncated)
{
    return truncated ? ",\"truncated\":true" : "";
}

static void close_chunk(Exchange *exchange, const ChoiceText *cursor)
{
    const Completion *completion = exchange->state;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "]");
    buffer_append_text(out, truncation(cursor->truncated));
    generate_put_warnings(out, cursor->warning);
    buffer_append_text(out, completion->streams_usage ? ",\"usage\":null}" : "}");
}

static void close_with_usage(Exchange *exchange)
{
    const Completion *completion = exchange->state;
    size_t input = 0;
    size_t output = 0;
    bool truncated = false;
    for (size_t i = 0; i < completion->prompt_count; i++) {
        const GenerationResult *result = generation_result(exchange->job, i);
        input += result->input_tokens;
        output += result->output_tokens;
        truncated |= result->truncated;
    }
    Buffer *out = &exchange->reply.body;
    buffer_printf(out, "]%s", truncation(truncated));
    generate_put_warnings(out, generate_warning(exchange->job, completion->prompt_count));
    buffer_printf(
        out, ",\"usage\":{\"prompt_tokens\":%zu,\"completion_tokens\":%zu,\"total_tokens\":%zu}}",
        input, output, input + output);
}

static void put_top_entry(Buffer *out, Span key, float log_probability)
{
    json_put_comma(out);
    json_put_string(out, key.data, key.size);
    buffer_append_text(out, ":");
    json_put_float(out, log_probability);
}

static bool has_own_text(const TokenDetail *token, size_t rank, Span chosen_text)
{
    const Span text = token->top[rank].text;
    for (size_t better = 0; better < rank; better++) {
        if (span_equals(token->top[better].text, text))
            return false;
    }
    return text.size > 0 && !span_equals(text, chosen_text);
}

/* The likeliest tokens and the chosen one, which clients look up by its text. Keys must differ, so
 * another token that has no text of its own goes by its id, as in vLLM. */
static void put_top(Buffer *out, const TokenDetail *token, Token chosen, Span chosen_text)
{
    bool has_chosen = false;
    buffer_append_text(out, "{");
    for (size_t rank = 0; rank < token->top_count; rank++) {
        const TopToken *top = &token->top[rank];
        char name[32];
        Span key = top->id == chosen ? chosen_text : top->text;
        if (top->id != chosen && !has_own_text(token, rank, chosen_text))
            key = (Span){name, (size_t)snprintf(name, sizeof name, "token_id:%" PRId32, top->id)};
        put_top_entry(out, key, top->log_probability);
        has_chosen |= top->id == chosen;
    }
    if (!has_chosen)
        put_top_entry(out, chosen_text, token->log_probability);
    buffer_append_text(out, "}");
}

/* The parallel lists of "logprobs". */
typedef enum {
    LIST_TOKENS,
    LIST_LOGPROBS,
    LIST_TOP,
    LIST_OFFSETS,
} TokenColumn;

static void put_column(Buffer *out, const char *key, TokenColumn column, const Sequence *sequence,
                       size_t offset)
{
    const char *text = buffer_text(&sequence->text);
    json_put_key(out, key);
    buffer_append_text(out, "[");
    for (size_t i = 0; i < sequence->details.count; i++) {
        const TokenDetail *token = &sequence->details.items[i];
        json_put_comma(out);
        switch (column) {
        case LIST_TOKENS:
            json_put_string(out, text, token->text_size);
            break;
        case LIST_LOGPROBS:
            json_put_float(out, token->log_probability);
            break;
        case LIST_TOP:
            put_top(out, token, sequence->tokens.ids[i], (Span){text, token->text_size});
            break;
        case LIST_OFFSETS:
            json_put_integer(out, (int64_t)offset);
            offset += utf8_char_count(text, token->text_size);
            break;
        }
        text += token->text_size;
    }
    buffer_append_text(out, "]");
}

static void put_logprobs(Buffer *out, const Sequence *sequence, ChoiceText *cursor)
{
    buffer_append_text(out, "{");
    put_column(out, "tokens", LIST_TOKENS, sequence, 0);
    put_column(out, "token_logprobs", LIST_LOGPROBS, sequence, 0);
    put_column(out, "top_logprobs", LIST_TOP, sequence, 0);
    put_column(out, "text_offset", LIST_OFFSETS, sequence, cursor->characters);
    buffer_append_text(out, "}");
    cursor->characters += utf8_char_count(sequence->text.data, sequence->text.size);
}

static void put_choice_text(Buffer *out, const Buffer *text, ChoiceText *cursor)
{
    if (cursor->echo.size == 0) {
        json_put_string(out, buffer_text(text), text->size);
        return;
    }
    Buffer whole = {0};
    buffer_append(&whole, cursor->echo.data, cursor->echo.size);
    buffer_append(&whole, text->data, text->size);
    json_put_string(out, buffer_text(&whole), whole.size);
    out->failed |= whole.failed;
    buffer_free(&whole);
    cursor->echo.size = 0;
}

/* `sequence` is all of a choice, or the piece of it that follows `cursor`. */
static void put_choice(Exchange *exchange, size_t index, const Sequence *sequence,
                       ChoiceText *cursor)
{
    static const char *const reasons[] = {[FINISH_NOT_YET] = "null",
                                          [FINISH_EOS] = "\"stop\"",
                                          [FINISH_LENGTH] = "\"length\"",
                                          [FINISH_STOP] = "\"stop\""};
    const Completion *completion = exchange->state;
    Buffer *out = &exchange->reply.body;
    json_put_comma(out);
    buffer_append_text(out, "{\"index\":");
    json_put_integer(out, (int64_t)index);
    json_put_key(out, "text");
    put_choice_text(out, &sequence->text, cursor);
    json_put_key(out, "logprobs");
    if (completion->has_logprobs)
        put_logprobs(out, sequence, cursor);
    else
        buffer_append_text(out, "null");
    json_put_key(out, "finish_reason");
    buffer_append_text(out, reasons[sequence->finish_reason]);
    buffer_append_text(out, truncation(cursor->truncated));
    buffer_append_text(out, "}");
}

static void put_chunk(Exchange *exchange, size_t index, const Sequence *piece, ChoiceText *cursor)
{
    open_choices(exchange);
    put_choice(exchange, index, piece, cursor);
    close_chunk(exchange, cursor);
}

static void put_event(Exchange *exchange, const JobEvent *news)
{
    const GenerationEvent event = generate_open_event(exchange, news);
    const Completion *completion = exchange->state;
    if (event.piece.text.size > 0 || event.piece.details.count > 0)
        put_chunk(exchange, event.input * completion->n, &event.piece,
                  &completion->streamed[event.input]);
}

/* A stream has had all the text of each prompt's best choice, and none of the others'. */
static void finish_choice(Exchange *exchange, size_t prompt, size_t rank, const Sequence *sequence)
{
    const Completion *completion = exchange->state;
    const size_t index = prompt * completion->n + rank;
    ChoiceText cursor = rank == 0 ? completion->streamed[prompt] : completion->starts[prompt];
    cursor.truncated = generation_result(exchange->job, prompt)->truncated;
    cursor.warning = generation_result(exchange->job, prompt)->warning;
    if (!exchange->streams) {
        put_choice(exchange, index, sequence, &cursor);
        return;
    }
    if (index > 0)
        buffer_append_text(&exchange->reply.body, EVENT_END EVENT_START);
    if (rank == 0)
        put_chunk(exchange, index, &(Sequence){.finish_reason = sequence->finish_reason}, &cursor);
    else
        put_chunk(exchange, index, sequence, &cursor);
}

static void finish_choices(Exchange *exchange)
{
    const Completion *completion = exchange->state;
    for (size_t prompt = 0; prompt < completion->prompt_count; prompt++) {
        const GenerationResult *result = generation_result(exchange->job, prompt);
        for (size_t rank = 0; rank < size_min(completion->n, result->sequence_count); rank++)
            finish_choice(exchange, prompt, rank, &result->sequences[rank]);
    }
}

static bool finish(Exchange *exchange, Error *err)
{
    (void)err;
    const Completion *completion = exchange->state;
    Buffer *out = &exchange->reply.body;
    if (!exchange->streams) {
        open_choices(exchange);
        finish_choices(exchange);
        close_with_usage(exchange);
        buffer_append_text(out, "\n");
        return true;
    }
    finish_choices(exchange);
    if (completion->streams_usage) {
        buffer_append_text(out, EVENT_END EVENT_START);
        open_choices(exchange);
        close_with_usage(exchange);
    }
    return true;
}

static size_t reply_cost(const Exchange *exchange)
{
    const Completion *completion = exchange->state;
    size_t cost = generate_reply_cost(exchange->job, completion->prompt_count);
    for (size_t i = 0; i < completion->prompt_count; i++)
        cost += completion->n * completion->starts[i].echo.size;
    return cost;
}

const Handler handler_openai_completions = {.state_size = sizeof(Completion),
                                            .start = start,
                                            .reply_cost = reply_cost,
                                            .finish = finish,
                                            .event = put_event};
