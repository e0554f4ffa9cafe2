/* An exchange while its job runs: events on their way from the job to a reader. */
#include <string.h>

#include "api/http/exchange.h"
#include "api/http/limits.h"
#include "engine/base/memory.h"

enum {
    WEIGHT_AT_ONCE = 4096 /* of events: a fraction of a millisecond of formatting */
};

static void put_event(Exchange *exchange, const JobEvent *event)
{
    Buffer *out = &exchange->reply.body;
    const size_t start = out->size;
    buffer_append_text(out, EVENT_START);
    exchange->route->handler->event(exchange, event);
    const bool is_empty = out->size == start + strlen(EVENT_START);
    buffer_append_text(out, EVENT_END);
    if (is_empty || out->failed)
        buffer_resize(out, start);
}

/* The limit is checked before the new events, which a reader has had no chance to take. */
static bool put_events(Exchange *exchange, const JobEvent *events, Error *err)
{
    const size_t limit = exchange->api->settings->max_unsent_output;
    if (events && reply_unsent_bytes(&exchange->reply) > limit)
        return error_set(err, ERR_CANCELLED,
                         "more than %zu bytes of the stream were waiting to be read "
                         "(--max-unsent-output)",
                         limit);
    mem_use_meter(&exchange->meter);
    for (const JobEvent *event = events; event; event = event->next)
        put_event(exchange, event);
    return limits_stop_metering(&exchange->meter, buffer_check(&exchange->reply.body, err), err);
}

void exchange_collect(Exchange *exchange)
{
    /* Asked first, so that no event can come between the last of them and the end. */
    Error outcome;
    const bool has_ended = job_is_done(exchange->job, &outcome);
    bool has_more = false;
    JobEvent *events = exchange->reply.is_stream
                           ? job_take_events(exchange->job, WEIGHT_AT_ONCE, &has_more)
                           : NULL;
    const bool done = has_ended && !has_more;
    const bool ok =
        exchange_check_timeout(exchange, &outcome) && put_events(exchange, events, &outcome);
    job_events_free(events);
    if (!ok || (done && outcome.code != ERR_NONE)) {
        exchange_fail(exchange, &outcome);
    } else if (done) {
        meter_move(&exchange->meter, job_meter(exchange->job));
        exchange->stage = STAGE_ENCODE;
    }
}
