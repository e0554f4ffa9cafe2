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
    bool is_newcomer; /* it began to load while another version served */
    Buffer reason;
} Entry;

struct Registry {
    pthread_mutex_t lock;
    Entry *entries;
    size_t count;
    size_t capacity;
    Arena arena; /* holds names and their statistics */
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
    arena_free(&registry->arena);
    free(registry->entries);
    free(registry);
}

/* Of two versions, the latest is the one with the higher standing, and then the higher number. */
static int standing(const Entry *entry)
{
    if (entry->state == MODEL_READY)
        return 3;
    if (entry->state == MODEL_LOADING)
        return entry->is_newcomer ? 2 : 3;
    return entry->state == MODEL_UNAVAILABLE;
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
        if (version == LATEST_VERSION && (!found || standing(entry) >= standing(found)))
            found = entry;
    }
    return found;
}

static ModelStats *create_stats(Registry *registry, const char *name, Error *err)
{
    ModelStats *stats = arena_alloc(&registry->arena, 1, sizeof *stats, err);
    if (stats)
        stats->name = arena_copy(&registry->arena, name, strlen(name), err);
    return stats && stats->name ? stats : NULL;
}

static Entry *insert(Registry *registry, const char *name, int64_t version, Error *err)
{
    if (!ARRAY_RESERVE(registry->entries, registry->capacity, registry->count + 1, err))
        return NULL;
    const Entry *sibling = find(registry, name, LATEST_VERSION);
    ModelStats *stats = sibling ? sibling->served.stats : create_stats(registry, name, err);
    if (!stats)
        return NULL;
    Entry *end = registry->entries + registry->count++;
    Entry *place = registry->entries;
    while (place < end && place->served.stats != stats)
        place++;
    while (place < end && place->served.stats == stats && place->served.version < version)
        place++;
    memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
    *place = (Entry){.served = {.name = stats->name, .version = version, .stats = stats}};
    return place;
}

static void set_state(Entry *entry, ModelState state)
{
    entry->state = state;
    buffer_free(&entry->reason);
}

bool registry_add(Registry *registry, const ServedModel *served, Error *err)
{
    pthread_mutex_lock(&registry->lock);
    const Entry *latest = find(registry, served->name, LATEST_VERSION);
    const bool is_serving = latest && latest->state == MODEL_READY;
    Entry *entry = find(registry, served->name, served->version);
    entry = entry ? entry : insert(registry, served->name, served->version, err);
    if (entry && entry->state != MODEL_READY) {
        set_state(entry, MODEL_LOADING);
        entry->is_newcomer = is_serving;
    }
    pthread_mutex_unlock(&registry->lock);
    return entry != NULL;
}

Model *registry_publish(Registry *registry, const ServedModel *served)
{
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find(registry, served->name, served->version);
    const ServedModel replaced = entry->served;
    entry->served = *served;
    entry->served.name = replaced.name;
    entry->served.stats = served->model->stats = replaced.stats;
    set_state(entry, MODEL_READY);
    pthread_mutex_unlock(&registry->lock);
    return replaced.model;
}

void registry_fail(Registry *registry, const ServedModel *served, const char *reason)
{
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find(registry, served->name, served->version);
    entry->served.stats->failed_loads++;
    if (entry->state == MODEL_LOADING) {
        set_state(entry, MODEL_UNAVAILABLE);
        buffer_append_text(&entry->reason, reason);
    }
    pthread_mutex_unlock(&registry->lock);
}

Model *registry_unload(Registry *registry, const char *name, int64_t version)
{
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find(registry, name, version);
    const ServedModel old = entry->served;
    entry->served = (ServedModel){.name = old.name, .version = version, .stats = old.stats};
    set_state(entry, MODEL_UNLOADED);
    pthread_mutex_unlock(&registry->lock);
    return old.model;
}

bool registry_next_version(Registry *registry, const char *name, int64_t *version)
{
    bool found = false;
    pthread_mutex_lock(&registry->lock);
    for (size_t i = 0; !found && i < registry->count; i++) {
        const ServedModel *served = &registry->entries[i].served;
        found = served->version > *version && strcmp(served->name, name) == 0;
        *version = found ? served->version : *version;
    }
    pthread_mutex_unlock(&registry->lock);
    return found;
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
    } else if (entry->state == MODEL_UNLOADED) {
        error_format(err, ERR_NOT_FOUND, "model '%s' version %" PRId64 " has been unloaded", name,
                     entry->served.version);
    } else if (entry->state == MODEL_LOADING) {
        error_format(err, ERR_UNAVAILABLE, "model '%s' is still loading; try again soon", name);
    } else {
        error_format(err, ERR_UNAVAILABLE, "model '%s' is unavailable: %s", name,
                     buffer_text(&entry->reason));
    }
    pthread_mutex_unlock(&registry->lock);
    return ready;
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
