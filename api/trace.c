#include "api/trace.h"

#include <ctype.h>
#include <string.h>

#include "api/route.h"
#include "engine/base/clock.h"

/* Such an id needs no escapes in a header or a log. */
static bool is_plain_id(const char *id, size_t room)
{
    size_t size = 0;
    while (isalnum((unsigned char)id[size]) || (id[size] && strchr("-_.:/+=", id[size])))
        size++;
    return size > 0 && size < room && !id[size];
}

void trace_start(Exchange *exchange, const RequestHead *head)
{
    Trace *trace = &exchange->trace;
    trace->start = clock_seconds();
    const char *given = head_get(head, "X-Request-Id");
    if (given && is_plain_id(given, sizeof trace->id)) {
        memcpy(trace->id, given, strlen(given));
    } else {
        uint64_t bits = random_next(&exchange->api->tally.ids);
        for (size_t i = 0; i < 2 * sizeof bits; i++, bits >>= 4)
            trace->id[i] = "0123456789abcdef"[bits & 15];
    }
    envelope_add(&exchange->reply.envelope, "X-Request-Id", trace->id);
}

void trace_tokens(Exchange *exchange)
{
    Trace *trace = &exchange->trace;
    if (!trace->has_tokens)
        histogram_add_seconds(&exchange->served.stats->first_token_seconds,
                              clock_seconds() - trace->start);
    trace->has_tokens = true;
}

static void count_reply(ReplyCount *counts, unsigned status)
{
    ReplyCount *at = counts;
    while (at < counts + MOST_STATUSES - 1 && at->status != 0 && at->status != status)
        at++;
    at->count++;
    if (at->status == 0)
        at->status = status;
}

static Outcome outcome_of(unsigned status)
{
    if (status == 429)
        return OUTCOME_BUSY;
    if (status == STATUS_CLIENT_LEFT)
        return OUTCOME_CANCELLED;
    if (status >= 500)
        return OUTCOME_FAILURE;
    return status >= 400 ? OUTCOME_INVALID : OUTCOME_SUCCESS;
}

void trace_end(Exchange *exchange, bool was_delivered)
{
    Trace *trace = &exchange->trace;
    trace->seconds = clock_seconds() - trace->start;
    if (exchange->failure == ERR_CANCELLED || (!was_delivered && trace->status == 0))
        trace->status = STATUS_CLIENT_LEFT;
    else if (trace->status == 0)
        trace->status = exchange->reply.status;
    count_reply(exchange->api->tally.replies[route_index(exchange->route)], trace->status);

    ModelStats *stats = exchange->served.stats;
    if (!stats || !route_has_job(exchange->route))
        return;
    const Outcome outcome = outcome_of(trace->status);
    stats->requests[outcome]++;
    if (outcome == OUTCOME_SUCCESS)
        histogram_add_seconds(&stats->request_seconds, trace->seconds);
}
