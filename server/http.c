#include "server/http.h"

#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "server/connection.h"
#include "server/http/head_limit.h"

enum {
    SWEEP_SPACING_MS = 250,
    MOST_UNPROMPTED_RUNS = 32,
    HANDSHAKE_REST_MS = 5,
    /* Closing an idle connection loses a request that is on its way. A client that is at work
     * sends that one within this time, and the reply tells it to close. */
    LAST_REQUEST_SECONDS = 1,
    FAREWELL_MS = 1000, /* to send the 503s of a drain that ran out of time */
};

static void stay_awake(uv_idle_t *idle)
{
    (void)idle;
}

void http_mark_due(Http *http)
{
    http->unprompted_runs = 0;
    uv_idle_start(&http->due, stay_awake);
}

static void on_daemon_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    http_mark_due(poll->data);
}

static void on_daemon_timer(uv_timer_t *timer)
{
    http_mark_due(timer->data);
}

/* For as long as a TLS handshake waits for its client, libmicrohttpd asks to be run again at once.
 * The loop then rests now and again, and any event ends the rest. */
static void run_again(Http *http)
{
    if (http->handshake_count > 0 && ++http->unprompted_runs > MOST_UNPROMPTED_RUNS)
        uv_timer_start(&http->daemon_timer, on_daemon_timer, HANDSHAKE_REST_MS, 0);
    else
        uv_idle_start(&http->due, stay_awake);
}

static void run_daemon(uv_check_t *check)
{
    Http *http = check->data;
    if (!uv_is_active((uv_handle_t *)&http->due))
        return;
    uv_idle_stop(&http->due);
    MHD_run(http->daemon);
    calls_on_wake(&http->waker);

    MHD_UNSIGNED_LONG_LONG wait = 0;
    if (MHD_get_timeout(http->daemon, &wait) != MHD_YES)
        uv_timer_stop(&http->daemon_timer);
    else if (wait > 0)
        uv_timer_start(&http->daemon_timer, on_daemon_timer, wait, 0);
    else
        run_again(http);
    if (http->port_is_closed && LIST_EMPTY(&http->connections))
        uv_stop(http->loop);
}

static void sweep_deadlines(uv_timer_t *timer);

static void plan_sweep(Http *http, uint64_t deadline)
{
    if (deadline >= http->next_sweep)
        return;
    http->next_sweep = deadline;
    const uint64_t wait = deadline - uv_now(http->loop);
    uv_timer_start(&http->deadline_timer, sweep_deadlines, size_max(wait, SWEEP_SPACING_MS), 0);
}

/* Each byte resets libmicrohttpd's own timeout, so that alone would never end a slow sender. */
static void sweep_deadlines(uv_timer_t *timer)
{
    Http *http = timer->data;
    http->next_sweep = NO_DEADLINE;
    Connection *connection;
    LIST_FOREACH (connection, &http->connections, link) {
        if (connection->deadline <= uv_now(http->loop)) {
            connection->deadline = NO_DEADLINE;
            if (!connection->call || !call_expire(connection->call))
                shutdown(connection->socket, SHUT_RDWR);
        }
        plan_sweep(http, connection->deadline);
    }
}

void connection_allow(Connection *connection, size_t seconds)
{
    connection->deadline = uv_now(connection->http->loop) + 1000 * seconds;
    plan_sweep(connection->http, connection->deadline);
}

void connection_allow_at_most(Connection *connection, double seconds)
{
    if (isinf(seconds))
        return;
    /* Rounded up twice over, since the loop's clock counts whole milliseconds. */
    uv_update_time(connection->http->loop);
    const uint64_t wait = seconds > 0 ? (uint64_t)(1000 * seconds) + 2 : 0;
    connection->deadline = size_min(connection->deadline, uv_now(connection->http->loop) + wait);
    plan_sweep(connection->http, connection->deadline);
}

void connection_await_request(Connection *connection)
{
    const Http *http = connection->http;
    connection->is_idle = true;
    connection_allow(connection, http->port_is_closed || !connection->has_place
                                     ? LAST_REQUEST_SECONDS
                                     : http->api->settings->idle_timeout);
}

static void on_departures(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    const Http *http = poll->data;
    struct epoll_event departed[64];
    const int count = epoll_wait(http->departures, departed, COUNT_OF(departed), 0);
    for (int i = 0; i < count; i++) {
        Connection *connection = departed[i].data.ptr;
        connection->has_left = true;
        if (connection->call)
            call_review(connection->call);
    }
}

static Connection *open_connection(Http *http, struct MHD_Connection *handle)
{
    const int socket =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Error unreported;
    Connection *connection = mem_alloc(1, sizeof *connection, &unreported);
    struct epoll_event watch = {EPOLLRDHUP | EPOLLONESHOT, {.ptr = connection}};
    if (!connection || epoll_ctl(http->departures, EPOLL_CTL_ADD, socket, &watch) != 0) {
        free(connection);
        shutdown(socket, SHUT_RDWR);
        return NULL;
    }
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    *connection = (Connection){.http = http, .handle = handle, .socket = socket};
    connection->shakes_hands = http->has_tls;
    http->handshake_count += http->has_tls;
    LIST_INSERT_HEAD(&http->connections, connection, link);
    connection_take_place(connection);
    connection_await_request(connection);
    return connection;
}

static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode event)
{
    Http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = open_connection(http, handle);
        return;
    }
    Connection *connection = *slot;
    if (connection) {
        epoll_ctl(http->departures, EPOLL_CTL_DEL, connection->socket, NULL);
        http->handshake_count -= connection->shakes_hands;
        LIST_REMOVE(connection, link);
        connection_leave_place(connection);
        free(connection);
    }
    /* At the limit of connections, accepting starts again only in another run. */
    if (!uv_is_closing((uv_handle_t *)&http->due))
        http_mark_due(http);
}

/* The request line has come: the rest of the request has its own time. */
static void *on_request_line(void *context, const char *target, struct MHD_Connection *handle)
{
    Http *http = context;
    Connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (connection && head_limit_check_target(handle, target)) {
        http->handshake_count -= connection->shakes_hands;
        connection->shakes_hands = connection->is_idle = false;
        connection_allow(connection, http->api->settings->receive_timeout);
    }
    return NULL;
}

/* Handlers get the path as a C string, so an escaped NUL would hide the rest of it. */
static size_t unescape(void *context, struct MHD_Connection *handle, char *text)
{
    (void)context, (void)handle;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static struct MHD_Daemon *start_daemon(Http *http, int listener, const Tls *tls)
{
    const Settings *settings = http->api->settings;
    struct MHD_OptionItem tls_options[] = {
        {http->has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, tls->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    const unsigned flags =
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (http->has_tls ? MHD_USE_TLS : 0);
    // clang-format off
    return MHD_start_daemon(
        flags, 0, NULL, NULL, call_on_request, http,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)places_open(http),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)settings->idle_timeout,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, http,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, call_on_completed, http,
        MHD_OPTION_END);
    // clang-format on
}

static int start_handles(Http *http)
{
    uv_loop_t *loop = http->loop;
    http->daemon_poll.data = http->daemon_timer.data = http->runner.data = http;
    http->departure_poll.data = http->deadline_timer.data = http->drain_timer.data = http;
    http->waker.data = http->port_timer.data = http;
    uv_timer_init(loop, &http->daemon_timer);
    uv_timer_init(loop, &http->deadline_timer);
    uv_timer_init(loop, &http->port_timer);
    uv_timer_init(loop, &http->drain_timer);
    uv_idle_init(loop, &http->due);
    uv_check_init(loop, &http->runner);
    uv_check_start(&http->runner, run_daemon);

    const int epoll = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int status = uv_async_init(loop, &http->waker, calls_on_wake);
    if (status == 0)
        status = uv_poll_init(loop, &http->daemon_poll, epoll);
    if (status == 0)
        status = uv_poll_init(loop, &http->departure_poll, http->departures);
    if (status == 0) {
        uv_poll_start(&http->daemon_poll, UV_READABLE, on_daemon_ready);
        uv_poll_start(&http->departure_poll, UV_READABLE, on_departures);
        http_mark_due(http);
    }
    return status;
}

bool http_start(uv_loop_t *loop, Api *api, int listener, const Tls *tls, Http **out, Error *err)
{
    Http *http = *out = mem_alloc(1, sizeof *http, err);
    if (!http)
        return false;
    *http = (Http){.api = api,
                   .loop = loop,
                   .has_tls = tls->certificate != NULL,
                   .departures = epoll_create1(EPOLL_CLOEXEC),
                   .next_sweep = NO_DEADLINE,
                   .wake_lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&http->woken);
    work_pool_open(&http->pool, loop);
    if (http->departures < 0)
        return error_set(err, ERR_SYSTEM, "cannot start the HTTP server: %s", strerror(errno));
    http->daemon = start_daemon(http, listener, tls);
    if (!http->daemon)
        return error_set(err, ERR_SYSTEM,
                         "cannot start libmicrohttpd; it needs epoll%s, memory and two descriptors",
                         http->has_tls ? ", TLS support" : "");
    const int status = start_handles(http);
    return status == 0 ||
           error_set(err, ERR_SYSTEM, "cannot start the HTTP server: %s", uv_strerror(status));
}

/* Closing a port resets the connections that wait to be accepted, so those are taken first. */
static void accept_backlog(Http *http, int listener)
{
    for (int i = 0; i < SOMAXCONN; i++) {
        struct sockaddr_storage address;
        socklen_t size = sizeof address;
        const int socket = accept4(listener, (struct sockaddr *)&address, &size, SOCK_CLOEXEC);
        if (socket < 0)
            return;
        MHD_add_connection(http->daemon, socket, (struct sockaddr *)&address, size);
    }
}

static void close_port(uv_timer_t *timer)
{
    Http *http = timer->data;
    if (http->port_is_closed)
        return;
    http->port_is_closed = true;
    const int listener = MHD_quiesce_daemon(http->daemon);
    accept_backlog(http, listener);
    close(listener);
    Connection *connection;
    LIST_FOREACH (connection, &http->connections, link) {
        if (connection->is_idle)
            connection_await_request(connection);
    }
    http_mark_due(http);
}

static void stop_loop(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

static void give_up(uv_timer_t *timer)
{
    Http *http = timer->data;
    http->gave_up = true;
    Connection *connection;
    LIST_FOREACH (connection, &http->connections, link) {
        if (connection->call)
            call_review(connection->call);
    }
    uv_timer_start(timer, stop_loop, FAREWELL_MS, 0);
}

void http_drain(Http *http, size_t delay, size_t timeout)
{
    http->api->stopping = true;
    if (http->gave_up)
        return;
    uv_timer_start(&http->port_timer, close_port, 1000 * size_min(delay, timeout), 0);
    uv_timer_start(&http->drain_timer, give_up, 1000 * timeout, 0);
}

bool http_is_busy(const Http *http)
{
    return http->call_count > 0;
}

void http_free(Http *http)
{
    if (!http)
        return;
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    if (http->departures >= 0)
        close(http->departures);
    free(http);
}
