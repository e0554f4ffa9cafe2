#include "engine/runtime/registry.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/base/memory.h"

enum {
    NAMES_IN_MESSAGE = 8
};

typedef struct {
    ServedModel served;
    ModelState state;
    Buffer reason;
} Entry;

struct Registry {
    pthread_mutex_t lock;
    Entry *entries;
    size_t count;
    size_t capacity;
};

Registry *registry_create(Error *err)
{
    Registry *registry = mem_alloc(1, sizeof *registry, err);
    if (registry)
        pthread_mutex_init(&registry->lock, NULL);
    return registry;
}

void registry_free(Registry *registry)
{
    if (!registry)
        return;
    for (size_t i = 0; i < registry->count; i++) {
        model_release(registry->entries[i].served.model);
        buffer_free(&registry->entries[i].reason);
    }
    pthread_mutex_destroy(&registry->lock);
    free(registry->entries);
    free(registry);
}

bool registry_add(Registry *registry, const ServedModel *served, Error *err)
{
    pthread_mutex_lock(&registry->lock);
    const bool ok = ARRAY_RESERVE(registry->entries, registry->capacity, registry->count + 1, err);
    if (ok)
        registry->entries[registry->count++] = (Entry){.served = *served, .state = MODEL_LOADING};
    pthread_mutex_unlock(&registry->lock);
    return ok;
}

static bool is_later(const Entry *entry, const Entry *other)
{
    const bool failed = entry->state == MODEL_UNAVAILABLE;
    if (failed != (other->state == MODEL_UNAVAILABLE))
        return !failed;
    return entry->served.version > other->served.version;
}

static Entry *find(const Registry *registry, const char *name, int64_t version)
{
    Entry *found = NULL;
    for (size_t i = 0; i < registry->count; i++) {
        Entry *entry = &registry->entries[i];
        if (strcmp(entry->served.name, name) != 0)
            continue;
        if (entry->served.version == version)
            return entry;
        if (version == LATEST_VERSION && (!found || is_later(entry, found)))
            found = entry;
    }
    return found;
}

void registry_publish(Registry *registry, const ServedModel *served)
{
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find(registry, served->name, served->version);
    Model *replaced = entry->served.model;
    entry->served = *served;
    entry->state = MODEL_READY;
    buffer_free(&entry->reason);
    pthread_mutex_unlock(&registry->lock);
    model_release(replaced);
}

void registry_fail(Registry *registry, const ServedModel *served, const char *reason)
{
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find(registry, served->name, served->version);
    if (entry->state == MODEL_LOADING) {
        entry->state = MODEL_UNAVAILABLE;
        buffer_append_text(&entry->reason, reason);
    }
    pthread_mutex_unlock(&registry->lock);
}

static void report_missing(const Registry *registry, const char *name, int64_t version, Error *err)
{
    if (find(registry, name, LATEST_VERSION)) {
        error_format(err, ERR_NOT_FOUND, "model '%s' has no version %" PRId64, name, version);
        return;
    }
    Buffer names = {0};
    size_t listed = 0;
    for (size_t i = 0; i < registry->count && listed <= NAMES_IN_MESSAGE; i++) {
        const char *other = registry->entries[i].served.name;
        if (i > 0 && strcmp(other, registry->entries[i - 1].served.name) == 0)
            continue;
        buffer_printf(&names, "%s%s", listed ? ", " : "",
                      listed < NAMES_IN_MESSAGE ? other : "...");
        listed++;
    }
    error_format(err, ERR_NOT_FOUND, "there is no model '%s'; this server has: %s", name,
                 buffer_text(&names));
    buffer_free(&names);
}

bool registry_acquire(Registry *registry, const char *name, int64_t version, ServedModel *out,
                      Error *err)
{
    pthread_mutex_lock(&registry->lock);
    const Entry *entry = find(registry, name, version);
    const bool ready = entry && entry->state == MODEL_READY;
    if (ready) {
        *out = entry->served;
        model_retain(out->model);
    } else if (!entry) {
        report_missing(registry, name, version, err);
    } else if (entry->state == MODEL_LOADING) {
        error_format(err, ERR_UNAVAILABLE, "model '%s' is still loading; try again soon", name);
    } else {
        error_format(err, ERR_UNAVAILABLE, "model '%s' is unavailable: %s", name,
                     buffer_text(&entry->reason));
    }
    pthread_mutex_unlock(&registry->lock);
    return ready;
}

bool registry_is_ready(Registry *registry)
{
    bool loading = false;
    bool serving = false;
    pthread_mutex_lock(&registry->lock);
    for (size_t i = 0; i < registry->count; i++) {
        loading |= registry->entries[i].state == MODEL_LOADING;
        serving |= registry->entries[i].state == MODEL_READY;
    }
    pthread_mutex_unlock(&registry->lock);
    return serving && !loading;
}

void registry_visit(Registry *registry, RegistryVisitor *visit, void *context)
{
    pthread_mutex_lock(&registry->lock);
    for (size_t i = 0; i < registry->count; i++) {
        const Entry *entry = &registry->entries[i];
        visit(context, &entry->served, entry->state, buffer_text(&entry->reason));
    }
    pthread_mutex_unlock(&registry->lock);
}
