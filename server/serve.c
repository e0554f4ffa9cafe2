/* beamd serve: the port opens at once, and a second thread loads the models. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/sizes.h"
#include "server/commands.h"
#include "server/example.h"
#include "server/http.h"
#include "server/listener.h"
#include "server/loading.h"
#include "server/log.h"

enum {
    /* Seconds for a load balancer to notice. Kubernetes takes a stopping pod out of its services
     * only after it has sent the signal. */
    USUAL_DRAIN_DELAY = 5
};

typedef struct {
    Api api;
    ModelList models;
    Tls tls;
    size_t port;
    bool is_loopback;
    uv_loop_t loop;
    Http *http;
    uv_signal_t signals[2];

    uv_thread_t loader;
    atomic_bool is_loading;
    uv_async_t load_failed;
    Error load_error; /* the loader's, until it is joined */
} Server;

static Url url_at(const Server *server, const char *host)
{
    return url_of(server->tls.certificate != NULL, host, server->port);
}

static void print_example(const Server *server, const ServedModel *served)
{
    const Settings *settings = server->api.settings;
    Buffer command = {0};
    example_command(served, url_at(server, local_host(settings->host)).text,
                    server->api.keys.count > 0, &command);
    printf("Try it:\n  %s\n", buffer_text(&command));
    fflush(stdout);
    buffer_free(&command);
}

/* Gives false when the server cannot go on. */
static bool load_one(Server *server, const ModelSettings *model, bool *has_example, Error *err)
{
    if (model->has_pbtxt)
        log_line("model '%s': config.pbtxt is not read; give max_batch_size and labels in the file "
                 "of --config",
                 model->name);
    const double start = clock_seconds();
    ServedModel served;
    if (!load_served_model(server->api.settings, model, &server->api.stopping, &served, err)) {
        if (!model->in_repository)
            return error_prefix(err, "cannot load model '%s'", model->name);
        log_line("model '%s' version %" PRId64 " is unavailable: %s", model->name, model->version,
                 err->message);
        registry_fail(server->api.registry, &served, err->message);
        return true;
    }
    log_line("model '%s' version %" PRId64 " is ready: %.1f MiB, in %.2f s", model->name,
             model->version, (double)served.model->bytes / MEBIBYTE, clock_seconds() - start);
    registry_publish(server->api.registry, &served);
    if (!*has_example)
        print_example(server, &served);
    *has_example = true;
    return true;
}

static void load_all(void *context)
{
    Server *server = context;
    bool has_example = false;
    for (size_t i = 0; i < server->models.count && !server->api.stopping; i++) {
        Error err;
        if (!load_one(server, &server->models.models[i], &has_example, &err) &&
            err.code != ERR_CANCELLED) {
            server->load_error = err;
            server->is_loading = false;
            uv_async_send(&server->load_failed);
            return;
        }
    }
    server->is_loading = false;
}

static void on_load_failed(uv_async_t *async)
{
    http_drain(((Server *)async->data)->http, 0, 0);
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
    static const int numbers[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        server->signals[i].data = server;
        if (!check_uv(uv_signal_init(&server->loop, &server->signals[i]), err) ||
            !check_uv(uv_signal_start(&server->signals[i], on_signal, numbers[i]), err))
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

static bool run_loop(Server *server, Error *err)
{
    const Settings *settings = server->api.settings;
    server->port = settings->port;
    const int listener = listener_open(settings->host, &server->port, err);
    if (listener < 0 ||
        !http_start(&server->loop, &server->api, listener, &server->tls, &server->http, err) ||
        !watch_events(server, err))
        return false;
    server->is_loopback = listener_is_loopback(listener);
    if (server->is_loopback && !server->tls.certificate && server->api.keys.count == 0) {
        server->api.origins.private_host = settings->host;
        server->api.origins.private_port = server->port;
    }
    server->is_loading = true;
    printf("beamd is listening on %s\n", url_at(server, settings->host).text);
    printf("Playground: %s/\n", url_at(server, local_host(settings->host)).text);
    fflush(stdout);
    if (!check_uv(uv_thread_create(&server->loader, load_all, server), err))
        return false;
    uv_run(&server->loop, UV_RUN_DEFAULT);
    /* Neither a load nor the decoding of a body can be interrupted, and neither has anything to
     * save: a download resumes from wherever it was cut. */
    if (server->is_loading)
        _exit(EXIT_SUCCESS);
    uv_thread_join(&server->loader);
    if (http_is_busy(server->http) && server->load_error.code == ERR_NONE)
        _exit(EXIT_SUCCESS);
    *err = server->load_error;
    return err->code == ERR_NONE;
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
    const bool ok = run_loop(server, err);
    server->api.stopping = true;
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    http_free(server->http);
    uv_loop_close(&server->loop);
    return ok;
}

static bool list_models(Server *server, const Arguments *arguments, Error *err)
{
    const Settings *settings = server->api.settings;
    ModelList *list = &server->models;
    for (size_t i = 0; i < arguments->word_count; i++) {
        if (!model_list_add_source(list, arguments->words[i], err))
            return false;
    }
    if (!model_list_add_configured(list, settings, err))
        return false;
    if (list->count == 0 && settings->model_repository)
        return error_set(err, ERR_INVALID, "'%s' holds no models; the layout is NAME/1/model.onnx",
                         settings->model_repository);
    if (list->count == 0)
        return error_set(err, ERR_INVALID, "name a model, as in: beamd serve google-t5/t5-small");
    for (size_t i = 0; i < list->count; i++) {
        const ServedModel served = served_model_of(&list->models[i]);
        if (!registry_add(server->api.registry, &served, err))
            return false;
    }
    return true;
}

bool command_serve(const Settings *settings, Arguments *arguments, Error *err)
{
    Server server = {.api = {.settings = settings, .registry = registry_create(err)}};
    if (server.api.registry && arguments_check_taken(arguments, err) &&
        keys_load(settings, &server.api.keys, err) &&
        origins_load(settings, &server.api.origins, err) && tls_load(settings, &server.tls, err) &&
        list_models(&server, arguments, err))
        server.api.scheduler = scheduler_from_settings(settings, err);
    const bool ok = server.api.scheduler && serve(&server, err);
    scheduler_stop(server.api.scheduler);
    registry_free(server.api.registry);
    model_list_free(&server.models);
    tls_free(&server.tls);
    origins_free(&server.api.origins);
    keys_free(&server.api.keys);
    return ok;
}
