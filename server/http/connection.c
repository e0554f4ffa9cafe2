#include "server/http/connection.h"

#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "server/http/head_checks.h"
#include "server/log.h"

enum {
    SPARE_CONNECTIONS = 128,
    OTHER_DESCRIPTORS = 64, /* for the loop, model files and downloads */
    SWEEP_SPACING_MS = 250,
    /* Closing an idle connection loses a request that is on its way. A client that is at work
     * sends that one within this time, and the reply tells it to close. */
    LAST_REQUEST_SECONDS = 1,
};

#define NO_DEADLINE UINT64_MAX

static void review(const Connection *connection)
{
    if (connection->request)
        connection->all->review(connection->request);
}

static void sweep_deadlines(uv_timer_t *timer);

static void plan_sweep(Connections *all, uint64_t deadline)
{
    if (deadline >= all->next_sweep)
        return;
    all->next_sweep = deadline;
    const uint64_t wait = deadline - uv_now(all->loop);
    uv_timer_start(&all->deadline_timer, sweep_deadlines, size_max(wait, SWEEP_SPACING_MS), 0);
}

/* Each byte resets libmicrohttpd's own timeout, so that alone would never end a slow sender. */
static void sweep_deadlines(uv_timer_t *timer)
{
    Connections *all = timer->data;
    all->next_sweep = NO_DEADLINE;
    Connection *connection;
    LIST_FOREACH (connection, &all->open, link) {
        if (connection->deadline <= uv_now(all->loop)) {
            connection->deadline = NO_DEADLINE;
            connection->is_late = connection->awaits_server;
            if (connection->is_late)
                review(connection);
            else
                shutdown(connection->socket, SHUT_RDWR);
        }
        plan_sweep(all, connection->deadline);
    }
}

void connection_await_client(Connection *connection, size_t seconds)
{
    connection->awaits_server = connection->is_late = false;
    connection->deadline = uv_now(connection->all->loop) + 1000 * seconds;
    plan_sweep(connection->all, connection->deadline);
}

void connection_await_server(Connection *connection)
{
    connection_await_client(connection, connection->all->settings->run_timeout);
    connection->awaits_server = true;
}

void connection_extend_wait(Connection *connection, size_t seconds)
{
    const uint64_t latest =
        uv_now(connection->all->loop) + 1000 * connection->all->settings->receive_timeout;
    connection->deadline = size_min(connection->deadline + 1000 * seconds, latest);
}

void connection_shorten_wait(Connection *connection, double seconds)
{
    if (isinf(seconds))
        return;
    /* Rounded up twice over, since the loop's clock counts whole milliseconds. */
    uv_update_time(connection->all->loop);
    const uint64_t wait = seconds > 0 ? (uint64_t)(1000 * seconds) + 2 : 0;
    connection->deadline = size_min(connection->deadline, uv_now(connection->all->loop) + wait);
    plan_sweep(connection->all, connection->deadline);
}

void connection_await_request(Connection *connection)
{
    const Connections *all = connection->all;
    connection->is_idle = true;
    connection_await_client(connection, all->port_is_closed || !connection->is_admitted
                                            ? LAST_REQUEST_SECONDS
                                            : all->settings->idle_timeout);
}

bool connection_admit(Connection *connection)
{
    if (!connection->is_admitted && connection->all->admitted < connection->all->limit) {
        connection->all->admitted++;
        connection->is_admitted = true;
    }
    return connection->is_admitted;
}

static void on_departures(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    const Connections *all = poll->data;
    struct epoll_event departed[64];
    const int count = epoll_wait(all->departures, departed, COUNT_OF(departed), 0);
    for (int i = 0; i < count; i++) {
        Connection *connection = departed[i].data.ptr;
        connection->has_left = true;
        review(connection);
    }
}

static Connection *open_connection(Connections *all, struct MHD_Connection *handle)
{
    const int socket =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Error unreported;
    Connection *connection = mem_alloc(1, sizeof *connection, &unreported);
    struct epoll_event watch = {EPOLLRDHUP | EPOLLONESHOT, {.ptr = connection}};
    if (!connection || epoll_ctl(all->departures, EPOLL_CTL_ADD, socket, &watch) != 0) {
        free(connection);
        shutdown(socket, SHUT_RDWR);
        return NULL;
    }
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    *connection = (Connection){.all = all, .handle = handle, .socket = socket};
    connection->shakes_hands = all->settings->tls_cert != NULL;
    all->driver->handshake_count += connection->shakes_hands;
    LIST_INSERT_HEAD(&all->open, connection, link);
    connection_admit(connection);
    connection_await_request(connection);
    return connection;
}

void connection_on_event(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_ConnectionNotificationCode event)
{
    Connections *all = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = open_connection(all, handle);
        return;
    }
    Connection *connection = *slot;
    if (connection) {
        epoll_ctl(all->departures, EPOLL_CTL_DEL, connection->socket, NULL);
        all->driver->handshake_count -= connection->shakes_hands;
        all->admitted -= connection->is_admitted;
        LIST_REMOVE(connection, link);
        free(connection);
    }
    /* At the limit of connections, accepting starts again only in another run. */
    if (!uv_is_closing((uv_handle_t *)&all->driver->due))
        driver_mark_due(all->driver);
}

Connection *connection_of(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* The rest of the request has its own time. */
void *connection_on_request_line(void *context, const char *target, struct MHD_Connection *handle)
{
    const Connections *all = context;
    Connection *connection = connection_of(handle);
    if (connection && head_check_target(handle, target)) {
        all->driver->handshake_count -= connection->shakes_hands;
        connection->shakes_hands = connection->is_idle = false;
        connection_await_client(connection, all->settings->receive_timeout);
    }
    return NULL;
}

/* The usual soft limit of 1024 descriptors is there for select(), which nothing here uses. */
static size_t raise_descriptor_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

int connections_start(Connections *all, size_t *accepted)
{
    const size_t wanted = all->settings->max_connections;
    const size_t descriptors = raise_descriptor_limit();
    const size_t usable = size_max(descriptors, OTHER_DESCRIPTORS + 2) - OTHER_DESCRIPTORS;
    const size_t spare = size_min(SPARE_CONNECTIONS, usable / 2);
    all->limit = size_min(wanted, usable - spare);
    *accepted = all->limit + spare;
    if (all->limit < wanted)
        log_line("the process may open %zu files, which allows %zu connections; raise 'ulimit -Hn' "
                 "for the %zu of --max-connections",
                 descriptors, all->limit, wanted);

    all->next_sweep = NO_DEADLINE;
    all->deadline_timer.data = all->departure_poll.data = all;
    uv_timer_init(all->loop, &all->deadline_timer);
    all->departures = epoll_create1(EPOLL_CLOEXEC);
    const int status = all->departures < 0
                           ? uv_translate_sys_error(errno)
                           : uv_poll_init(all->loop, &all->departure_poll, all->departures);
    return status ? status : uv_poll_start(&all->departure_poll, UV_READABLE, on_departures);
}

void connections_close_port(Connections *all)
{
    all->port_is_closed = true;
    Connection *connection;
    LIST_FOREACH (connection, &all->open, link) {
        if (connection->is_idle)
            connection_await_request(connection);
    }
}

void connections_give_up(Connections *all)
{
    all->gave_up = true;
    const Connection *connection;
    LIST_FOREACH (connection, &all->open, link)
        review(connection);
}
