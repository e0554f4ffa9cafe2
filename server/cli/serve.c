/* beamd serve: the port opens at once, and a second thread loads the models. */
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "api/routes.h"
#include "engine/base/sizes.h"
#include "server/cli/commands.h"
#include "server/cli/example.h"
#include "server/http/listener.h"
#include "server/http/server.h"
#include "server/log.h"
#include "server/log_writer.h"
#include "server/models/from_settings.h"
#include "server/models/manager.h"
#include "server/standard_streams.h"

enum {
    /* Seconds for a load balancer to notice. Kubernetes takes a stopping pod out of its services
     * only after it has sent the signal. */
    USUAL_DRAIN_DELAY = 5
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

typedef struct {
    Api api;
    Tls tls;
    Listener listener;
    uv_loop_t loop;
    Http http;
    uv_signal_t signals[COUNT_OF(stop_signals)];

    ModelManager *manager;
    uv_async_t load_failed;
    Error load_error; /* the manager's, until it sends that */
    bool has_failed;
} Server;

static Url url_at(const Server *server, const char *host)
{
    return url_of(server->tls.certificate != NULL, host, server->listener.port);
}

/* A server goes on whether or not anyone reads its stdout. */
static void announce(Buffer *text)
{
    if (descriptor_has_room(STDOUT_FILENO))
        descriptor_write(STDOUT_FILENO, text->data, text->size);
    buffer_free(text);
}

static void print_example(void *context, const ServedModel *served)
{
    const Server *server = context;
    Buffer text = {0};
    buffer_append_text(&text, "Try it:\n  ");
    example_command(served, url_at(server, local_host(server->api.settings->host)).text,
                    server->api.keys.count > 0, &text);
    buffer_append_text(&text, "\n");
    announce(&text);
}

static void report_failed_load(void *context, const Error *err)
{
    Server *server = context;
    server->load_error = *err;
    uv_async_send(&server->load_failed);
}

static void on_load_failed(uv_async_t *async)
{
    Server *server = async->data;
    server->has_failed = true;
    http_drain(&server->http, 0, 0);
}

static size_t drain_delay(const Server *server)
{
    const size_t chosen = server->api.settings->drain_delay;
    if (chosen != SIZE_MAX)
        return chosen;
    return server->listener.is_loopback ? 0 : USUAL_DRAIN_DELAY;
}

/* SIGINT comes from a person, and has no delay. A second signal does not wait at all, unless it
 * is SIGHUP, which a terminal that closes may send twice. */
static void on_signal(uv_signal_t *signal, int number)
{
    Server *server = signal->data;
    if (number == SIGHUP && server->api.stopping)
        return;
    const size_t timeout = server->api.stopping ? 0 : server->api.settings->drain_timeout;
    const size_t delay = number == SIGINT ? 0 : size_min(drain_delay(server), timeout);
    log_line("stopping; the port closes in %zu s, and requests have %zu s to finish", delay,
             timeout);
    http_drain(&server->http, delay, timeout);
}

/* As SIGHUP is under nohup. */
static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static bool watch_events(Server *server, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        if (stop_signals[i] == SIGHUP && is_ignored(SIGHUP))
            continue;
        server->signals[i].data = server;
        if (!check_uv(uv_signal_init(&server->loop, &server->signals[i]), err) ||
            !check_uv(uv_signal_start(&server->signals[i], on_signal, stop_signals[i]), err))
            return false;
    }
    server->load_failed.data = server;
    return check_uv(uv_async_init(&server->loop, &server->load_failed, on_load_failed), err);
}

static bool is_open_to_others(const Server *server)
{
    return !server->listener.is_loopback && server->api.keys.count == 0;
}

static bool start_serving(Server *server, Error *err)
{
    const Settings *settings = server->api.settings;
    if (!watch_events(server, err) ||
        !listener_open(settings->host, settings->port, &server->listener, err))
        return false;
    if (settings->model_control && is_open_to_others(server))
        return error_set(err, ERR_INVALID,
                         "with --model-control on, anyone who can reach %s could unload the "
                         "models; set BEAMD_API_KEY or --api-key-file",
                         settings->host);
    if (server->listener.is_loopback && !server->tls.certificate && server->api.keys.count == 0) {
        server->api.cors.private_host = settings->host;
        server->api.cors.private_port = server->listener.port;
    }
    if (!http_start(&server->http, &server->loop, &server->api, server->listener.socket,
                    &server->tls, err))
        return false;
    Buffer text = {0};
    buffer_printf(&text, "beamd is listening on %s\nPlayground: %s/\n",
                  url_at(server, settings->host).text,
                  url_at(server, local_host(settings->host)).text);
    announce(&text);
    if (is_open_to_others(server))
        log_line("there is no API key, so anyone who can reach %s can use this server; set "
                 "BEAMD_API_KEY or --api-key-file",
                 url_at(server, settings->host).text);
    return manager_start(server->manager, err);
}

/* Neither a load nor the decoding of a body can be interrupted, and neither has anything to save: a
 * download resumes from wherever it was cut. So the process ends without waiting for them. */
static bool run_loop(Server *server, Error *err)
{
    uv_run(&server->loop, UV_RUN_DEFAULT);
    if (server->has_failed)
        *err = server->load_error;
    if (manager_stop(server->manager) && server->http.requests.count == 0)
        return !server->has_failed;
    if (server->has_failed)
        log_error("%s", err->message);
    log_writer_flush();
    _exit(server->has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    uv_close(handle, NULL);
}

static bool serve(Server *server, Error *err)
{
    if (!check_uv(uv_loop_init(&server->loop), err))
        return false;
    const bool ok = start_serving(server, err) && run_loop(server, err);
    uv_walk(&server->loop, close_handle, NULL);
    /* That has given the signals their default action back, which is to kill. */
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        signal(stop_signals[i], SIG_IGN);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    http_free(&server->http);
    uv_loop_close(&server->loop);
    return ok;
}

static bool start_http_stats(HttpStats *http_stats, Error *err)
{
    http_stats->dropped_log_lines = &log_dropped_lines;
    http_stats->start_time = (double)time(NULL);
    return getentropy(&http_stats->ids, sizeof http_stats->ids) == 0 ||
           error_set(err, ERR_SYSTEM, "the system gave no random seed");
}

static bool prepare(Server *server, const Arguments *arguments, Error *err)
{
    Api *api = &server->api;
    const Settings *settings = api->settings;
    const ManagerOptions options = {.api = api,
                                    .arguments = arguments,
                                    .on_first_model = print_example,
                                    .on_failure = report_failed_load,
                                    .context = server};
    return log_start(settings, err) && arguments_check_taken(arguments, err) &&
           start_http_stats(&api->http_stats, err) && api_keys_load(settings, &api->keys, err) &&
           cors_load(settings, &api->cors, err) && tls_load(settings, &server->tls, err) &&
           (api->registry = registry_create(err)) && (api->orders = orders_create(err)) &&
           (server->manager = manager_create(&options, err)) &&
           (api->scheduler = scheduler_from_settings(settings, err));
}

bool command_serve(const Settings *settings, Arguments *arguments, Error *err)
{
    signal(SIGPIPE, SIG_IGN);
    Server server = {.api = {.settings = settings, .routes = api_routes}};
    const bool ok = prepare(&server, arguments, err) && serve(&server, err);
    scheduler_stop(server.api.scheduler);
    manager_free(server.manager);
    orders_free(server.api.orders);
    registry_free(server.api.registry);
    tls_free(&server.tls);
    cors_free(&server.api.cors);
    api_keys_free(&server.api.keys);
    return ok;
}
