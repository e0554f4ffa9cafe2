/* Keeps the loop free for probes when clients crowd in. A few connections past the limit are
 * accepted, so that a probe gets through and the others can be told, and 429s go out at a pace. */
#include <sys/resource.h>

#include "engine/base/sizes.h"
#include "server/connection.h"
#include "server/log.h"

enum {
    SPARE_CONNECTIONS = 128,
    OTHER_DESCRIPTORS = 64, /* for the loop, model files and downloads */
    REFUSALS_A_MILLISECOND = 8,
};

size_t places_open(Http *http)
{
    STAILQ_INIT(&http->held);
    uv_timer_init(http->loop, &http->refusal_timer);
    http->refusal_timer.data = http;

    const size_t wanted = http->api->settings->max_connections;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    const size_t usable = size_max(limit.rlim_cur, OTHER_DESCRIPTORS + 2) - OTHER_DESCRIPTORS;
    const size_t spare = size_min(SPARE_CONNECTIONS, usable / 2);
    http->place_count = http->free_places = size_min(wanted, usable - spare);
    if (http->place_count < wanted)
        log_line("the process may open %zu files, which allows %zu connections; raise 'ulimit -Hn' "
                 "for the %zu of --max-connections",
                 (size_t)limit.rlim_cur, http->place_count, wanted);
    return http->place_count + spare;
}

bool connection_take_place(Connection *connection)
{
    if (!connection->has_place && connection->http->free_places > 0) {
        connection->http->free_places--;
        connection->has_place = true;
    }
    return connection->has_place;
}

void connection_leave_place(Connection *connection)
{
    connection->http->free_places += connection->has_place;
}

static void release_refusals(uv_timer_t *timer)
{
    Http *http = timer->data;
    for (int i = 0; i < REFUSALS_A_MILLISECOND && !STAILQ_EMPTY(&http->held); i++) {
        Connection *connection = STAILQ_FIRST(&http->held);
        STAILQ_REMOVE_HEAD(&http->held, held_link);
        connection->is_held = false;
        call_review(connection->call);
    }
    if (STAILQ_EMPTY(&http->held))
        uv_timer_stop(timer);
}

/* Clients that ask again at once would otherwise fill the loop, and take a core from the lanes. */
void connection_hold_refusal(Connection *connection)
{
    Http *http = connection->http;
    if (STAILQ_EMPTY(&http->held))
        uv_timer_start(&http->refusal_timer, release_refusals, 1, 1);
    STAILQ_INSERT_TAIL(&http->held, connection, held_link);
    connection->is_held = true;
}
