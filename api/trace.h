/* What the log and the metrics keep of each request. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "api/head.h"
#include "engine/base/random.h"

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

struct Exchange;

/* Takes the request's X-Request-Id or makes one, and has the reply carry it. */
void trace_start(struct Exchange *exchange, const RequestHead *head);

/* For each event of a stream that has tokens. */
void trace_tokens(struct Exchange *exchange);

/* Counts the request. */
void trace_end(struct Exchange *exchange, bool was_delivered);
