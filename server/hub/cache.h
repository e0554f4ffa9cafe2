/* One model's part of the cache, laid out as huggingface_hub has it:
 *   models--ORG--NAME/blobs/HASH              a file's contents
 *                     snapshots/COMMIT/FILE   a link to them
 *                     .no_exist/COMMIT/FILE   marks a file that the commit lacks
 *                     refs/REVISION           holds a commit
 *                     trees/COMMIT.json       lists its files; only huggingface_hub writes it */
#pragma once

#include <stdatomic.h>

#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/base/json.h"

enum {
    COMMIT_SIZE = 40
};

typedef struct {
    Path folder;
    Path locks;
} HubCache;

/* An environment variable, or NULL when it is unset or empty. */
const char *hub_variable(const char *name);
const char *hub_variable_or(const char *name, const char *older_name);

/* Whether a variable's value, which may be NULL, switches something on. */
bool hub_is_true(const char *value);

Path hub_token_path(void);

/* Whether a name is a relative path that stays below its folder. */
bool hub_is_safe_path(const char *name);

bool hub_is_hex(const char *text, size_t digits);

HubCache hub_cache_of(const char *repository);
Path hub_cache_snapshot(const HubCache *cache, const char *commit);
Path hub_cache_blob(const HubCache *cache, const char *hash);

/* False when the cache does not know the revision. */
bool hub_cache_read_ref(const HubCache *cache, const char *revision, char commit[COMMIT_SIZE + 1]);

bool hub_cache_write_ref(const HubCache *cache, const char *revision, const char *commit,
                         Error *err);

/* An object whose "files" has a member for each file of the commit, or NULL. */
cJSON *hub_cache_read_tree(const HubCache *cache, const char *commit);

bool hub_cache_mark_absent(const HubCache *cache, const char *commit, const char *name, Error *err);
bool hub_cache_is_absent(const HubCache *cache, const char *commit, const char *name);

/* Whether any file has been marked as absent from the commit. */
bool hub_cache_marks_absences(const HubCache *cache, const char *commit);

/* Waits for the right to write a blob. Gives a descriptor to close afterwards, or -1. */
int hub_cache_lock(const HubCache *cache, const char *hash, const atomic_bool *cancel, Error *err);

/* Opens a file to read and append to, making it and its folders if need be. Gives -1 on failure. */
int hub_cache_open(const char *path, Error *err);

bool hub_cache_link(const HubCache *cache, const char *commit, const char *name, const char *hash,
                    Error *err);

/* Reports errno for a path of the cache, and gives false. */
bool hub_cache_failed(const char *path, Error *err);

/* Gives false, with ERR_CANCELLED, once *cancel is set. */
bool hub_check_cancel(const atomic_bool *cancel, Error *err);
