/* beamd serve: the port opens at once, and a second thread loads the models. */
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "engine/base/sizes.h"
#include "server/commands.h"
#include "server/example.h"
#include "server/http.h"
#include "server/listener.h"
#include "server/loader.h"
#include "server/loading.h"
#include "server/log.h"

enum {
    /* Seconds for a load balancer to notice. Kubernetes takes a stopping pod out of its services
     * only after it has sent the signal. */
    USUAL_DRAIN_DELAY = 5
};

static const int stop_signals[] = {SIGINT, SIGTERM};

typedef struct {
    Api api;
    Tls tls;
    size_t port;
    bool is_loopback;
    uv_loop_t loop;
    Http *http;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    uv_work_t first_work;

    Loader *loader;
    uv_async_t load_failed;
    Error load_error; /* the loader's, until it sends that */
    bool has_failed;
} Server;

static Url url_at(const Server *server, const char *host)
{
    return url_of(server->tls.certificate != NULL, host, server->port);
}

static void print_example(void *context, const ServedModel *served)
{
    const Server *server = context;
    Buffer command = {0};
    example_command(served, url_at(server, local_host(server->api.settings->host)).text,
                    server->api.keys.count > 0, &command);
    printf("Try it:\n  %s\n", buffer_text(&command));
    fflush(stdout);
    buffer_free(&command);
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
    http_drain(server->http, 0, 0);
}

static size_t drain_delay(const Server *server)
{
    const size_t chosen = server->api.settings->drain_delay;
    if (chosen != SIZE_MAX)
        return chosen;
    return server->is_loopback ? 0 : USUAL_DRAIN_DELAY;
}

/* SIGINT comes from a person, and has no delay. A second signal does not wait at all. */
static void on_signal(uv_signal_t *signal, int number)
{
    Server *server = signal->data;
    const size_t timeout = server->api.stopping ? 0 : server->api.settings->drain_timeout;
    const size_t delay = number == SIGTERM ? size_min(drain_delay(server), timeout) : 0;
    log_line("stopping; the port closes in %zu s, and requests have %zu s to finish", delay,
             timeout);
    http_drain(server->http, delay, timeout);
}

static bool check_uv(int status, Error *err)
{
    return status == 0 ||
           error_set(err, ERR_SYSTEM, "cannot start the event loop: %s", uv_strerror(status));
}

static bool watch_events(Server *server, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        server->signals[i].data = server;
        if (!check_uv(uv_signal_init(&server->loop, &server->signals[i]), err) ||
            !check_uv(uv_signal_start(&server->signals[i], on_signal, stop_signals[i]), err))
            return false;
    }
    server->load_failed.data = server;
    return check_uv(uv_async_init(&server->loop, &server->load_failed, on_load_failed), err);
}

/* The usual soft limit of 1024 descriptors is there for select(), which nothing here uses. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

static bool start_serving(Server *server, Error *err)
{
    const Settings *settings = server->api.settings;
    /* libuv starts its threads when it first has work, and aborts if it cannot: better now. */
    uv_queue_work(&server->loop, &server->first_work, do_nothing, NULL);
    if (!watch_events(server, err))
        return false;
    server->port = settings->port;
    const int listener = listener_open(settings->host, &server->port, err);
    if (listener < 0)
        return false;
    server->is_loopback = listener_is_loopback(listener);
    if (server->is_loopback && !server->tls.certificate && server->api.keys.count == 0) {
        server->api.origins.private_host = settings->host;
        server->api.origins.private_port = server->port;
    }
    if (!http_start(&server->loop, &server->api, listener, &server->tls, &server->http, err))
        return false;
    printf("beamd is listening on %s\n", url_at(server, settings->host).text);
    printf("Playground: %s/\n", url_at(server, local_host(settings->host)).text);
    fflush(stdout);
    return loader_start(server->loader, err);
}

/* Neither a load nor the decoding of a body can be interrupted, and neither has anything to save: a
 * download resumes from wherever it was cut. So the process ends without waiting for them. */
static bool run_loop(Server *server, Error *err)
{
    uv_run(&server->loop, UV_RUN_DEFAULT);
    if (server->has_failed)
        *err = server->load_error;
    if (loader_stop(server->loader) && !http_is_busy(server->http))
        return !server->has_failed;
    if (server->has_failed)
        log_error("%s", err->message);
    _exit(server->has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    uv_close(handle, NULL);
}

static bool serve(Server *server, Error *err)
{
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    if (!check_uv(uv_loop_init(&server->loop), err))
        return false;
    const bool ok = start_serving(server, err) && run_loop(server, err);
    uv_walk(&server->loop, close_handle, NULL);
    /* That has given the signals their default action back, which is to kill. */
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        signal(stop_signals[i], SIG_IGN);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    http_free(server->http);
    uv_loop_close(&server->loop);
    return ok;
}

static bool start_tally(Tally *tally, Error *err)
{
    tally->start_time = (double)time(NULL);
    return getentropy(&tally->ids, sizeof tally->ids) == 0 ||
           error_set(err, ERR_SYSTEM, "the system gave no random seed");
}

static bool prepare(Server *server, const Arguments *arguments, Error *err)
{
    Api *api = &server->api;
    const Settings *settings = api->settings;
    const LoaderOptions loading = {api, arguments, print_example, report_failed_load, server};
    return (settings->log_format != LOG_JSON || log_use_json(err)) &&
           arguments_check_taken(arguments, err) && start_tally(&api->tally, err) &&
           keys_load(settings, &api->keys, err) && origins_load(settings, &api->origins, err) &&
           tls_load(settings, &server->tls, err) && (api->registry = registry_create(err)) &&
           (api->orders = orders_create(err)) && (server->loader = loader_create(&loading, err)) &&
           (api->scheduler = scheduler_from_settings(settings, err));
}

bool command_serve(const Settings *settings, Arguments *arguments, Error *err)
{
    Server server = {.api.settings = settings};
    const bool ok = prepare(&server, arguments, err) && serve(&server, err);
    scheduler_stop(server.api.scheduler);
    loader_free(server.loader);
    orders_free(server.api.orders);
    registry_free(server.api.registry);
    tls_free(&server.tls);
    origins_free(&server.api.origins);
    keys_free(&server.api.keys);
    return ok;
}
