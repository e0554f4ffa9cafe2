/* The limit on connections. A few more than that are accepted, so that they can be told, and so
 * that a probe gets through. */
#include <sys/resource.h>

#include "engine/base/sizes.h"
#include "server/connection.h"
#include "server/log.h"

enum {
    SPARE_CONNECTIONS = 128,
    OTHER_DESCRIPTORS = 64, /* for the loop, model files and downloads */
};

size_t places_open(Http *http)
{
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
