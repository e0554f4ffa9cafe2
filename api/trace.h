/* What the log and the metrics keep of each request. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "engine/base/random.h"
#include "engine/runtime/stats.h"

enum {
    MOST_ROUTES = 32,
    MOST_STATUSES = 16,
    STATUS_CLIENT_LEFT = 499, /* as nginx has it */
};

typedef struct {
    char id[129];
    double start;
    bool has_tokens; /* its stream has given some */
    unsigned status; /* of its error, even one within a stream; once it has ended, in any case */
    double seconds;  /* once it has ended */
} Trace;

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
} Tally;

/* Takes the request's id, which may be NULL, or makes one. */
void trace_start(Trace *trace, Tally *tally, const char *given_id);

/* For each event of a stream that has tokens. */
void trace_tokens(Trace *trace, ModelStats *model);

/* Counts a request whose status is settled: under its route's row, and for a model unless NULL. */
void trace_end(Trace *trace, Tally *tally, size_t route, ModelStats *model);
