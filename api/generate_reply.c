#include "api/generate_reply.h"

#include "api/codec/json_writer.h"

GenerationEvent generate_open_event(Exchange *exchange, const JobEvent *event)
{
    GenerationEvent sent = *(const GenerationEvent *)event;
    /* Drafts are provisional, so a reader that is half way to the limit misses them. */
    if (reply_unsent_bytes(&exchange->reply) > exchange->api->settings->max_unsent_output / 2)
        sent.beam_count = 0;
    if (sent.piece.tokens.count > 0)
        request_stats_note_tokens(&exchange->stats, exchange->served.stats);
    return sent;
}

const char *generate_warning(const Job *job, size_t inputs)
{
    const char *warning = NULL;
    for (size_t i = 0; !warning && i < inputs; i++)
        warning = generation_result(job, i)->warning;
    return warning;
}

void generate_put_warnings(Buffer *out, const char *warning)
{
    if (!warning)
        return;
    json_put_key(out, "warnings");
    buffer_append_text(out, "[");
    json_put_text(out, warning);
    buffer_append_text(out, "]");
}

size_t generate_reply_cost(const Job *job, size_t inputs)
{
    enum {
        RESULT_BYTES = 200,
        TOKEN_BYTES = 12,
        DETAIL_BYTES = 130,
    };
    size_t cost = 0;
    for (size_t i = 0; i < inputs; i++) {
        const GenerationResult *result = generation_result(job, i);
        const TokenDetails *details = &result->sequences[0].details;
        cost += RESULT_BYTES + result->output_tokens * TOKEN_BYTES;
        cost += result->echo.text.size;
        for (size_t at = 0; at < result->echo.details.count; at++)
            cost += result->sequence_count * (1 + result->echo.details.items[at].top_count) *
                    DETAIL_BYTES;
        for (size_t at = 0; at < details->count; at++)
            cost += result->sequence_count * (1 + details->items[at].top_count) * DETAIL_BYTES;
    }
    return cost;
}
