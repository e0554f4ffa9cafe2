#include "server/models/manager.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "server/log.h"
#include "server/models/from_settings.h"

static const double RETIRED_CHECK_SECONDS = 0.1;

struct ModelManager {
    ManagerOptions options;
    Api *api;
    ModelList first_models;
    pthread_t thread;
    atomic_bool is_loading;
    atomic_bool is_ending;

    /* Models that no longer serve. They are held until no request or lane uses them, so that it is
     * this thread that frees them. */
    Model **retired;
    size_t retired_count;
    size_t retired_capacity;
};

static bool list_models(const ModelManager *manager, ModelList *list, Error *err)
{
    const Arguments *arguments = manager->options.arguments;
    list->is_partial = manager->api->settings->model_control;
    for (size_t i = 0; i < arguments->word_count; i++) {
        if (!model_list_add_source(list, arguments->words[i], err))
            return false;
    }
    return model_list_add_configured(list, manager->api->settings, err);
}

static void retire(ModelManager *manager, Model *model)
{
    Error unreported;
    if (model && ARRAY_RESERVE(manager->retired, manager->retired_capacity,
                               manager->retired_count + 1, &unreported))
        manager->retired[manager->retired_count++] = model;
    else
        model_release(model);
}

static void free_unused(ModelManager *manager)
{
    size_t kept = 0;
    for (size_t i = 0; i < manager->retired_count; i++) {
        Model *model = manager->retired[i];
        scheduler_evict(manager->api->scheduler, model);
        if (model->references == 1)
            model_release(model);
        else
            manager->retired[kept++] = model;
    }
    if (kept < manager->retired_count)
        malloc_trim(0);
    manager->retired_count = kept;
}

/* So that a load that follows an unload finds the room, unless requests still use the model. */
static void await_unused(ModelManager *manager)
{
    const double end = clock_seconds() + RETIRED_CHECK_SECONDS;
    for (free_unused(manager); manager->retired_count > 0 && clock_seconds() < end;
         free_unused(manager))
        usleep(1000);
}

/* A folder that has gone must not turn into the hub's model of the same name. */
static bool check_still_local(const ModelManager *manager, const ModelSettings *model, Error *err)
{
    for (size_t i = 0; !model->is_local && i < manager->first_models.count; i++) {
        const ModelSettings *first = &manager->first_models.models[i];
        if (first->is_local && strcmp(first->name, model->name) == 0)
            return error_set(err, ERR_NOT_FOUND, "there is no file or folder '%s'", model->source);
    }
    return true;
}

static bool load_version(ModelManager *manager, const ModelSettings *model, ServedModel *served,
                         Error *err)
{
    Api *api = manager->api;
    const double start = clock_seconds();
    *served = served_model_of(model);
    manager->is_loading = true;
    const bool ok = (!api->stopping || error_set(err, ERR_CANCELLED, "the server is stopping")) &&
                    check_still_local(manager, model, err) &&
                    load_served_model(api->settings, model, &api->stopping, served, err);
    manager->is_loading = false;
    malloc_trim(0); /* what loading used along the way */
    if (!ok) {
        registry_fail(api->registry, served, err->message);
        return false;
    }
    log_line("model '%s' version %" PRId64 " is ready: %.1f MiB, in %.2f s", model->name,
             model->version, (double)served->model->bytes / MEBIBYTE, clock_seconds() - start);
    retire(manager, registry_publish(api->registry, served));
    return true;
}

static void log_failed_load(const ModelSettings *model, const Error *err)
{
    log_error("model '%s' version %" PRId64 " cannot load: %s", model->name, model->version,
              err->message);
}

static void load_first_models(ModelManager *manager)
{
    const ManagerOptions *options = &manager->options;
    for (size_t i = 0; i < manager->first_models.unmatched_count; i++)
        log_error("%s has settings for a model '%s', but there is none of that name; they apply "
                  "only if the repository gains one",
                  manager->api->settings->config, manager->first_models.unmatched[i].name);
    bool has_model = false;
    for (size_t i = 0; i < manager->first_models.count; i++) {
        const ModelSettings *model = &manager->first_models.models[i];
        ServedModel served;
        Error err;
        if (load_version(manager, model, &served, &err)) {
            if (!has_model)
                options->on_first_model(options->context, &served);
            has_model = true;
        } else if (err.code == ERR_CANCELLED) {
            return;
        } else if (model->in_repository) {
            log_failed_load(model, &err);
        } else {
            error_format_prefix(&err, "cannot load model '%s'", model->name);
            options->on_failure(options->context, &err);
            return;
        }
    }
    manager->api->is_ready = has_model || manager->first_models.count == 0;
}

static bool add_all(Registry *registry, const ModelList *list, Error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const ServedModel served = served_model_of(&list->models[i]);
        if (!registry_add(registry, &served, err))
            return false;
    }
    return true;
}

static bool keep_named(ModelList *list, const char *name, Error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->models[i].name, name) == 0)
            list->models[kept++] = list->models[i];
    }
    list->count = kept;
    return kept > 0 || error_set(err, ERR_NOT_FOUND,
                                 "there is no model '%s' in the repository, the configuration file "
                                 "or the command line",
                                 name);
}

/* Tells the client whether the same order may work later. */
static ErrorCode code_for_order(const Error *failure)
{
    const ErrorCode code = failure->code;
    const bool may_pass = code == ERR_CANCELLED || code == ERR_NO_MEMORY || code == ERR_UNAVAILABLE;
    return may_pass ? ERR_UNAVAILABLE : ERR_INVALID;
}

/* Tries every version, and reports the last failure. */
static bool load_versions(ModelManager *manager, const ModelList *versions, Error *err)
{
    bool ok = true;
    for (const ModelSettings *model = versions->models; model < versions->models + versions->count;
         model++) {
        ServedModel served;
        Error failure;
        if (load_version(manager, model, &served, &failure)) {
            manager->api->is_ready = true;
            await_unused(manager);
            continue;
        }
        log_failed_load(model, &failure);
        ok = error_set(err, code_for_order(&failure),
                       "cannot load model '%s' version %" PRId64 ": %s", model->name,
                       model->version, failure.message);
    }
    return ok;
}

static bool is_listed(const ModelList *list, int64_t version)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->models[i].version == version)
            return true;
    }
    return false;
}

static void unload_others(ModelManager *manager, const char *name, const ModelList *kept)
{
    Registry *registry = manager->api->registry;
    for (int64_t version = -1; registry_next_version(registry, name, &version);) {
        Model *model = is_listed(kept, version) ? NULL : registry_unload(registry, name, version);
        if (model)
            log_line("model '%s' version %" PRId64 " is unloaded", name, version);
        retire(manager, model);
    }
    await_unused(manager);
}

/* The name only picks from what the operator has listed, and never becomes part of a path. */
static bool carry_out(ModelManager *manager, const Order *order, Error *err)
{
    Registry *registry = manager->api->registry;
    ModelList versions = {0};
    bool ok = true;
    if (order->unloads) {
        ok = registry_next_version(registry, order->name, &(int64_t){-1}) ||
             error_set(err, ERR_NOT_FOUND, "there is no model '%s'", order->name);
    } else if (list_models(manager, &versions, err)) {
        ok = keep_named(&versions, order->name, err) && add_all(registry, &versions, err) &&
             load_versions(manager, &versions, err);
    } else {
        err->code = code_for_order(err);
        ok = error_prefix(err, "cannot list the models");
    }
    if (ok)
        unload_others(manager, order->name, &versions);
    model_list_free(&versions);
    return ok;
}

static void *run(void *argument)
{
    ModelManager *manager = argument;
    Api *api = manager->api;
    load_first_models(manager);
    for (;;) {
        const Order *order =
            orders_await(api->orders, manager->retired_count > 0 ? RETIRED_CHECK_SECONDS : 0);
        Error err;
        if (order)
            orders_finish(api->orders, carry_out(manager, order, &err) ? NULL : &err);
        else if (manager->is_ending)
            return NULL;
        free_unused(manager);
    }
}

static bool check_count(const ModelManager *manager, Error *err)
{
    const Settings *settings = manager->api->settings;
    if (manager->first_models.count > 0 || (settings->model_repository && settings->model_control))
        return true;
    if (settings->model_repository)
        return error_set(err, ERR_INVALID, "'%s' holds no models; the layout is NAME/1/model.onnx",
                         settings->model_repository);
    return error_set(err, ERR_INVALID, "name a model, as in: beamd serve google-t5/t5-small");
}

ModelManager *manager_create(const ManagerOptions *options, Error *err)
{
    ModelManager *manager = mem_alloc(1, sizeof *manager, err);
    if (!manager)
        return NULL;
    *manager = (ModelManager){.options = *options, .api = options->api};
    if (list_models(manager, &manager->first_models, err) && check_count(manager, err) &&
        add_all(manager->api->registry, &manager->first_models, err))
        return manager;
    manager_free(manager);
    return NULL;
}

bool manager_start(ModelManager *manager, Error *err)
{
    const int failure = pthread_create(&manager->thread, NULL, run, manager);
    return !failure || error_set(err, ERR_SYSTEM, "cannot start a thread: %s", strerror(failure));
}

bool manager_stop(ModelManager *manager)
{
    manager->is_ending = true;
    orders_close(manager->api->orders);
    if (manager->is_loading) {
        pthread_detach(manager->thread);
        return false;
    }
    pthread_join(manager->thread, NULL);
    return true;
}

void manager_free(ModelManager *manager)
{
    if (!manager)
        return;
    for (size_t i = 0; i < manager->retired_count; i++)
        model_release(manager->retired[i]);
    free(manager->retired);
    model_list_free(&manager->first_models);
    free(manager);
}
