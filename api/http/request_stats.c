#include "api/http/request_stats.h"

#include <ctype.h>
#include <string.h>

#include "engine/base/clock.h"

/* Such an id needs no escapes in a header or a log. */
static bool is_plain_id(const char *id, size_t room)
{
    size_t size = 0;
    while (isalnum((unsigned char)id[size]) || (id[size] && strchr("-_.:/+=", id[size])))
        size++;
    return size > 0 && size < room && !id[size];
}

void request_stats_start(RequestStats *stats, HttpStats *http_stats, const char *given_id)
{
    stats->start = clock_seconds();
    if (given_id && is_plain_id(given_id, sizeof stats->id)) {
        memcpy(stats->id, given_id, strlen(given_id));
    } else {
        uint64_t bits = random_next(&http_stats->ids);
        for (size_t i = 0; i < 2 * sizeof bits; i++, bits >>= 4)
            stats->id[i] = "0123456789abcdef"[bits & 15];
    }
}

void request_stats_note_tokens(RequestStats *stats, ModelStats *model)
{
    if (!stats->has_tokens)
        histogram_add_seconds(&model->first_token_seconds, clock_seconds() - stats->start);
    stats->has_tokens = true;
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

void request_stats_end(RequestStats *stats, HttpStats *http_stats, size_t route, ModelStats *model)
{
    stats->seconds = clock_seconds() - stats->start;
    count_reply(http_stats->replies[route], stats->status);
    if (!model)
        return;
    const Outcome outcome = outcome_of(stats->status);
    model->requests[outcome]++;
    model->last_request = stats->start + stats->seconds;
    if (outcome == OUTCOME_SUCCESS)
        histogram_add_seconds(&model->request_seconds, stats->seconds);
}
