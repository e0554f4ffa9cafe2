/* Decides which of a commit's files a model needs. The same walk runs with the hub, fetching what
 * is missing, and over the cache alone, to see whether that is enough. */
#pragma once

#include "engine/base/string_map.h"
#include "server/hub/cache.h"
#include "server/hub/client.h"

typedef struct {
    const char *repository;
    const char *file; /* one ONNX file; empty for a checkpoint or a pipeline */
    HubCache cache;
    char commit[COMMIT_SIZE + 1];
    HubClient *client; /* NULL when only the cache is used */
    bool checks_early; /* that the small files load, before the weights are fetched */
    Error *err;

    cJSON *listing;        /* the hub's, or the one that huggingface_hub saved; NULL if neither */
    const cJSON *siblings; /* the files of the hub's */
    StringMap listed;
    bool guessed;        /* the cache did not know whether some file exists */
    const char *doubted; /* such a file that would change the answers, or NULL */
} Snapshot;

/* Each takes the list of the commit's files. The first also takes over the hub's `record`. */
bool snapshot_list_remote(Snapshot *snapshot, cJSON *record);
bool snapshot_list_cached(Snapshot *snapshot);

/* Succeeds once the cache has all that the model needs, and gives the path to load. */
bool snapshot_complete(Snapshot *snapshot, Path *out);

void snapshot_free(Snapshot *snapshot);
