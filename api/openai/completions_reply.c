/* The replies of completions and of chat, whole or in chunks. */
#include <inttypes.h>

#include "api/codec/json_writer.h"
#include "api/generate_reply.h"
#include "api/openai/completions.h"
#include "engine/base/sizes.h"

/* Opens a reply or a chunk, and its list of choices. */
static void open_choices(Exchange *exchange)
{
    const Completion *completion = exchange->state;
    const CompletionShape *shape = completion->shape;
    Buffer *out = &exchange->reply.body;
    buffer_printf(out,
                  "{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\","
                  "\"created\":%" PRId64 ",\"model\":",
                  shape->id_prefix, completion->id,
                  exchange->streams ? shape->chunk_object : shape->object, completion->created);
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
    size_t cached = 0;
    size_t output = 0;
    bool truncated = false;
    for (size_t i = 0; i < completion->prompt_count; i++) {
        const GenerationResult *result = generation_result(exchange->job, i);
        input += result->input_tokens;
        cached += result->cached_tokens;
        output += completion->only_echoes ? 0 : result->output_tokens;
        truncated |= result->truncated;
    }
    Buffer *out = &exchange->reply.body;
    buffer_printf(out, "]%s", truncation(truncated));
    generate_put_warnings(out, generate_warning(exchange->job, completion->prompt_count));
    buffer_printf(
        out,
        ",\"usage\":{\"prompt_tokens\":%zu,\"completion_tokens\":%zu,\"total_tokens\":%zu,"
        "\"prompt_tokens_details\":{\"cached_tokens\":%zu}}}",
        input, output, input + output, cached);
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
    completion->shape->put_text(exchange, sequence, cursor);
    cursor->has_begun = true;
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

void completion_put_event(Exchange *exchange, const JobEvent *news)
{
    const GenerationEvent event = generate_open_event(exchange, news);
    const Completion *completion = exchange->state;
    if (!completion->only_echoes && (event.piece.text.size > 0 || event.piece.details.count > 0))
        put_chunk(exchange, event.input * completion->n, &event.piece,
                  &completion->streamed[event.input]);
}

/* A stream has had all the text of each prompt's best choice, and none of the others'. */
static void finish_choice(Exchange *exchange, size_t prompt, size_t rank, const Sequence *sequence)
{
    const Completion *completion = exchange->state;
    const size_t index = prompt * completion->n + rank;
    ChoiceText cursor = rank == 0 ? completion->streamed[prompt] : (ChoiceText){.prompt = prompt};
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
    static const Sequence nothing = {.finish_reason = FINISH_LENGTH};
    const Completion *completion = exchange->state;
    for (size_t prompt = 0; prompt < completion->prompt_count; prompt++) {
        const GenerationResult *result = generation_result(exchange->job, prompt);
        for (size_t rank = 0; rank < size_min(completion->n, result->sequence_count); rank++)
            finish_choice(exchange, prompt, rank,
                          completion->only_echoes ? &nothing : &result->sequences[rank]);
    }
}

bool completion_finish(Exchange *exchange, Error *err)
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

size_t completion_reply_cost(const Exchange *exchange)
{
    const Completion *completion = exchange->state;
    size_t cost = generate_reply_cost(exchange->job, completion->prompt_count);
    for (size_t i = 0; completion->echoes && i < completion->prompt_count; i++)
        cost += completion->n * completion->echoes[i].size;
    return cost;
}
