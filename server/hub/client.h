/* Requests to the hub at HF_ENDPOINT about one model. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>
#include <stdint.h>

#include "engine/base/buffer.h"
#include "engine/base/json.h"

typedef struct {
    long answer_seconds;  /* for the record of a revision */
    double pause_seconds; /* the longest wait before another try */
} HubPatience;

typedef struct {
    CURL *curl;
    const char *repository;
    HubPatience patience;
    const atomic_bool *cancel;
    Buffer endpoint;
    Buffer token;
    char reason[CURL_ERROR_SIZE];
} HubClient;

bool hub_client_open(HubClient *client, const char *repository, HubPatience patience,
                     const atomic_bool *cancel, Error *err);

/* Accepts a zeroed value. */
void hub_client_close(HubClient *client);

/* The hub's record of a revision, with its "sha" and its files, "siblings". */
cJSON *hub_client_describe(HubClient *client, const char *revision, Error *err);

typedef struct {
    const char *commit;
    const char *name;
    char hash[65];     /* names its blob */
    bool is_checkable; /* the hash is the SHA-256 or SHA-1 of the contents, or Git's of them */
    int64_t size;
} RemoteFile;

/* Fills in the hash and size. */
bool hub_client_stat(HubClient *client, RemoteFile *file, Error *err);

/* Completes the open file, whatever it holds so far, and checks its size and hash. */
bool hub_client_download(HubClient *client, const RemoteFile *file, int descriptor, Error *err);
