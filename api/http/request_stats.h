/* What the log and the metrics keep of each request. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "engine/base/random.h"
#include "engine/runtime/stats.h"

enum {
    MOST_ROUTES = 48,
    MOST_STATUSES = 16,
    STATUS_CLIENT_LEFT = 499, /* as nginx has it */
};

typedef struct {
    char id[129];
    double start;
    bool has_tokens; /* its stream has given some */
    unsigned status; /* of its error, even one within a stream; once it has ended, in any case */
    double seconds;  /* once it has ended */
} RequestStats;

typedef struct {
    atomic_uint status; /* 0 while it is unused */
    _Atomic uint64_t count;
} ReplyCount;

/* For all requests. Only the thread that opens and ends exchanges writes here. */
typedef struct {
    Random ids;
    double start_time;                                  /* of the process, since 1970 */
    const atomic_size_t *dropped_log_lines;             /* NULL without a log */
    ReplyCount replies[MOST_ROUTES + 1][MOST_STATUSES]; /* a last row is for unknown routes */
} HttpStats;

/* Takes the request's id, which may be NULL, or makes one. */
void request_stats_start(RequestStats *stats, HttpStats *http_stats, const char *given_id);

/* For each event of a stream that has tokens. */
void request_stats_note_tokens(RequestStats *stats, ModelStats *model);

/* Counts a request whose status is settled: under its route's row, and for a model unless NULL. */
void request_stats_end(RequestStats *stats, HttpStats *http_stats, size_t route, ModelStats *model);
