#include "server/http/server.h"

#include <string.h>
#include <unistd.h>

#include "engine/base/sizes.h"
#include "server/http/head_checks.h"

enum {
    FAREWELL_MS = 1000 /* to send the 503s of a drain that ran out of time */
};

static void after_run(void *context)
{
    Http *http = context;
    requests_review_woken(&http->requests);
    if (http->connections.port_is_closed && LIST_EMPTY(&http->connections.open))
        uv_stop(http->connections.loop);
}

/* Handlers get the path as a C string, so an escaped NUL would hide the rest of it. */
static size_t unescape(void *context, struct MHD_Connection *handle, char *text)
{
    (void)context, (void)handle;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static struct MHD_Daemon *start_daemon(Http *http, int listener, size_t accepted, const Tls *tls)
{
    const Settings *settings = http->connections.settings;
    struct MHD_OptionItem tls_options[] = {
        {tls->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, tls->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    const unsigned flags =
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls->certificate ? MHD_USE_TLS : 0);
    // clang-format off
    return MHD_start_daemon(
        flags, 0, NULL, NULL, request_on_data, &http->requests,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)accepted,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)settings->idle_timeout,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, connection_on_event, &http->connections,
        MHD_OPTION_URI_LOG_CALLBACK, connection_on_request_line, &http->connections,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, request_on_completed, &http->requests,
        MHD_OPTION_END);
    // clang-format on
}

bool check_uv(int status, Error *err)
{
    return status == 0 ||
           error_set(err, ERR_SYSTEM, "cannot start the event loop: %s", uv_strerror(status));
}

bool http_start(Http *http, uv_loop_t *loop, Api *api, int listener, const Tls *tls, Error *err)
{
    http->driver = (Driver){.after_run = after_run, .context = http};
    http->connections = (Connections){
        .settings = api->settings, .loop = loop, .driver = &http->driver, .review = request_review};
    http->port_timer.data = http->drain_timer.data = http;
    uv_timer_init(loop, &http->port_timer);
    uv_timer_init(loop, &http->drain_timer);
    size_t accepted;
    if (!check_uv(connections_start(&http->connections, &accepted), err) ||
        !check_uv(requests_start(&http->requests, api, loop), err))
        return false;
    http->driver.daemon = start_daemon(http, listener, accepted, tls);
    if (!http->driver.daemon)
        return error_set(err, ERR_SYSTEM,
                         "cannot start libmicrohttpd; it needs epoll%s, memory and two descriptors",
                         tls->certificate ? ", TLS support" : "");
    return check_uv(driver_start(&http->driver, loop), err);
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
        MHD_add_connection(http->driver.daemon, socket, (struct sockaddr *)&address, size);
    }
}

static void close_port(uv_timer_t *timer)
{
    Http *http = timer->data;
    if (http->connections.port_is_closed)
        return;
    const int listener = MHD_quiesce_daemon(http->driver.daemon);
    accept_backlog(http, listener);
    close(listener);
    connections_close_port(&http->connections);
    driver_mark_due(&http->driver);
}

static void stop_loop(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

static void give_up(uv_timer_t *timer)
{
    Http *http = timer->data;
    connections_give_up(&http->connections);
    uv_timer_start(timer, stop_loop, FAREWELL_MS, 0);
}

void http_drain(Http *http, size_t delay, size_t timeout)
{
    http->requests.api->stopping = true;
    if (http->connections.gave_up)
        return;
    uv_timer_start(&http->port_timer, close_port, 1000 * size_min(delay, timeout), 0);
    uv_timer_start(&http->drain_timer, give_up, 1000 * timeout, 0);
}

void http_free(Http *http)
{
    if (http->driver.daemon)
        MHD_stop_daemon(http->driver.daemon);
    if (http->connections.departures > 0)
        close(http->connections.departures);
}
