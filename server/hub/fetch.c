/* Reads a hub id, and chooses between what the hub has and what the cache has. */
#include "server/hub/fetch.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/sizes.h"
#include "server/hub/snapshot.h"

enum {
    LONGEST_NAME = 96
};

static const HubPatience WARM = {2, 0.5};     /* when the cache can stand in for the hub */
static const HubPatience UNSURE = {10, 0.5};  /* when it seems to, but another program filled it */
static const HubPatience PULLING = {10, 600}; /* when it can, but the user wants the latest */
static const HubPatience COLD = {60, 600};    /* the hub's rate limits last five minutes */

typedef struct {
    char repository[2 * LONGEST_NAME + 2];
    char revision[NAME_MAX + 1];
    char file[1024]; /* empty for a checkpoint or a pipeline */
} HubId;

static bool is_name(const char *name, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const bool is_mark = name[i] == '-' || name[i] == '.';
        if (is_mark ? i == 0 || i + 1 == size || name[i + 1] == name[i]
                    : !isalnum((unsigned char)name[i]) && name[i] != '_')
            return false;
    }
    return size > 0 && size <= LONGEST_NAME;
}

/* Moves the text before any of `stops` from *rest to `out`. */
static bool take_part(const char **rest, const char *stops, char *out, size_t capacity)
{
    const size_t size = strcspn(*rest, stops);
    snprintf(out, capacity, "%.*s", (int)size_min(size, capacity), *rest);
    *rest += size;
    return size < capacity && hub_is_safe_path(out);
}

static bool parse_id(const char *source, HubId *id)
{
    *id = (HubId){.revision = "main"};
    if (!take_part(&source, "@:", id->repository, sizeof id->repository))
        return false;
    if (*source == '@' && (source++, !take_part(&source, ":", id->revision, sizeof id->revision)))
        return false;
    if (*source == ':' && (source++, !take_part(&source, "", id->file, sizeof id->file)))
        return false;
    const size_t owner = strcspn(id->repository, "/");
    const char *slash = id->repository + owner;
    return is_name(id->repository, owner) && (!*slash || is_name(slash + 1, strlen(slash + 1)));
}

bool hub_is_id(const char *source)
{
    HubId id;
    return parse_id(source, &id);
}

static bool complete(Snapshot *snapshot, HubFiles *out)
{
    if (!snapshot_complete(snapshot, &out->path))
        return false;
    memcpy(out->commit, snapshot->commit, sizeof out->commit);
    return true;
}

static bool find_in_cache(Snapshot *cached, const char *revision, HubFiles *out)
{
    if (hub_is_hex(revision, COMMIT_SIZE))
        memcpy(cached->commit, revision, sizeof cached->commit);
    else if (!hub_cache_read_ref(&cached->cache, revision, cached->commit))
        return error_set(cached->err, ERR_NOT_FOUND, "the cache lacks this model");
    const bool ok = snapshot_list_cached(cached) && complete(cached, out);
    snapshot_free(cached);
    return ok;
}

static bool ask_for_listing(Snapshot *online, const char *revision)
{
    cJSON *record = hub_client_describe(online->client, revision, online->err);
    if (!record || !snapshot_list_remote(online, record))
        return false;
    const char *commit = cJSON_GetStringValue(json_get(record, "sha"));
    if (!commit || !hub_is_hex(commit, COMMIT_SIZE))
        return error_set(online->err, ERR_UNAVAILABLE, "the hub's answer names no commit");
    if (hub_is_hex(revision, COMMIT_SIZE) && strcmp(commit, revision) != 0)
        return error_set(online->err, ERR_NOT_FOUND, "the hub offers commit %s instead", commit);
    memcpy(online->commit, commit, sizeof online->commit);
    return true;
}

/* `whole` is the commit that the cache seems to have all of, or empty. */
static bool download(Snapshot *online, const char *revision, const char *whole, HubFiles *out)
{
    if (!ask_for_listing(online, revision))
        return false;
    online->checks_early = strcmp(online->commit, whole) != 0;
    /* The ref comes last, so that a broken update leaves the revision at a whole snapshot. */
    return complete(online, out) &&
           (strcmp(revision, online->commit) == 0 ||
            hub_cache_write_ref(&online->cache, revision, online->commit, online->err));
}

/* After a failed download: whether the cache has enough of the hub's commit, going by the hub's
 * listing, or else all of an older one, which is then in *out already. */
static bool cache_stands_in(Snapshot online, const char *whole, HubFiles *out)
{
    online.client = NULL;
    online.checks_early = false;
    online.err = &(Error){0};
    return (*online.commit && complete(&online, out)) ||
           (*whole && strcmp(online.commit, whole) != 0);
}

static bool tell_doubt(const Snapshot *cached, const char *source)
{
    if (cached->doubted)
        fprintf(stderr,
                "The cached copy of %s has no %s, and cannot tell whether the model has one. "
                "Answers may differ until 'beamd pull' has reached the hub.\n",
                source, cached->doubted);
    return true;
}

static bool fetch(const char *source, bool must_store, const atomic_bool *cancel, HubFiles *out,
                  Error *err)
{
    HubId id;
    if (!parse_id(source, &id))
        return error_set(err, ERR_INVALID, "'%s' is not a hub id: ORG/NAME[@REVISION][:FILE]",
                         source);

    Snapshot cached = {id.repository, id.file, hub_cache_of(id.repository), .err = err};
    Snapshot online = cached;
    const bool warm = find_in_cache(&cached, id.revision, out);
    if (hub_is_true(hub_variable_or("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")))
        return warm ? tell_doubt(&cached, source)
                    : error_prefix(err, "%s: HF_HUB_OFFLINE is set", source);
    if (warm && !cached.guessed && strcmp(id.revision, cached.commit) == 0)
        return true;

    HubClient client;
    online.client = &client;
    const HubPatience patience = !warm            ? COLD
                                 : must_store     ? PULLING
                                 : cached.guessed ? UNSURE
                                                  : WARM;
    const char *whole = warm ? cached.commit : "";
    bool ok = hub_client_open(&client, id.repository, patience, cancel, err) &&
              download(&online, id.revision, whole, out);
    if (!ok && err->code != ERR_CANCELLED && !(must_store && err->code == ERR_SYSTEM) &&
        cache_stands_in(online, whole, out)) {
        fprintf(stderr, "Using the cached copy of %s: %s\n", source, err->message);
        ok = strcmp(out->commit, online.commit) == 0 || tell_doubt(&cached, source);
    }
    hub_client_close(&client);
    snapshot_free(&online);
    return ok || error_prefix(err, "%s", source);
}

bool hub_fetch(const char *source, const atomic_bool *cancel, HubFiles *out, Error *err)
{
    return fetch(source, false, cancel, out, err);
}

bool hub_pull(const char *source, HubFiles *out, Error *err)
{
    return fetch(source, true, NULL, out, err);
}
