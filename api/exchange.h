/* One request, from its head to its reply. The server feeds it bytes and moves it through its
 * stages; nothing here knows of sockets. One thread uses an exchange at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "api/compression.h"
#include "api/head.h"
#include "api/keys.h"
#include "api/origins.h"
#include "api/trace.h"
#include "config/settings.h"
#include "engine/base/arena.h"
#include "engine/base/buffer.h"
#include "engine/base/meter.h"
#include "engine/runtime/orders.h"
#include "engine/runtime/registry.h"
#include "engine/runtime/scheduler.h"

/* What all exchanges share. */
typedef struct {
    const Settings *settings;
    Keys keys;
    Origins origins;
    Registry *registry;
    Scheduler *scheduler;
    Orders *orders; /* may be NULL without --model-control */
    Tally tally;
    atomic_bool is_ready; /* start-up is over, and did not fail altogether */
    Quota in_flight;
    atomic_bool stopping; /* not ready, though requests that still come are served */
} Api;

typedef enum {
    STAGE_RECEIVE,  /* exchange_receive, then exchange_end_body */
    STAGE_INFLATE,  /* exchange_compute, for a compressed body */
    STAGE_DECODE,   /* exchange_compute */
    STAGE_SUBMIT,   /* exchange_submit */
    STAGE_RUN,      /* exchange_collect, after each notification */
    STAGE_ENCODE,   /* exchange_compute */
    STAGE_DEFLATE,  /* exchange_compute, for a compressed reply */
    STAGE_ANSWERED, /* the reply is whole; any stage may lead here */
} Stage;

enum {
    MAX_REPLY_HEADERS = 4
};

typedef struct {
    const char *name;
    char value[256];
} ReplyHeader;

typedef struct {
    unsigned status;
    ReplyHeader headers[MAX_REPLY_HEADERS];
    size_t header_count;
    Envelope envelope;
    Buffer body;
    /* The head may be sent now, and the body grows until STAGE_ANSWERED. */
    bool is_stream;
    size_t sent; /* of a stream's body */
} Reply;

typedef struct Route Route;

typedef struct Exchange {
    Api *api;
    const Route *route;
    ServedModel served; /* for a route that names a model */
    const char *file;   /* for one that names a file; borrowed from the head's path */
    bool streams;       /* the reply is server-sent events */
    bool speaks_openai; /* errors have that API's shape */
    bool has_binary;    /* tensors follow the body's JSON */

    Buffer body;
    Coding body_coding;
    Coding reply_coding;
    size_t json_size; /* of the part of the body before its binary tensors */

    const char *id; /* the client's, or NULL */
    void *state;    /* the route's own */
    Arena arena;    /* holds those two */
    Job *job;
    size_t timeout_microseconds; /* the client's own, or 0 */
    Meter meter;                 /* on all that the exchange holds */

    Reply reply;
    Stage stage;
    ErrorCode failure;
    Trace trace;
} Exchange;

/* Checks the origin and the key, and finds the route and the model. Close the exchange in any case.
 */
void exchange_open(Exchange *exchange, Api *api, const RequestHead *head);

/* Cancels whatever work is left. */
void exchange_close(Exchange *exchange);

/* Past STAGE_RECEIVE, these two do nothing. */
void exchange_receive(Exchange *exchange, const char *data, size_t size);
void exchange_end_body(Exchange *exchange);

/* Whether the next step is exchange_compute. */
bool exchange_computes(const Exchange *exchange);

/* The work of that step, as bytes of text to tokenize or to format. */
size_t exchange_cost(const Exchange *exchange);

enum {
    MOST_COST_ON_LOOP = 16 * 1024 /* about a millisecond */
};

/* Another thread may stop this early by cutting off the meter. If the stage is then as it was, the
 * exchange can only be failed. */
void exchange_compute(Exchange *exchange);

void exchange_submit(Exchange *exchange, JobNotify *notify, void *context);

/* Adds a short run of the job's new events to a streamed reply; another notification follows if
 * some are left. Moves on once the job has ended and none is. */
void exchange_collect(Exchange *exchange);

/* Takes up to `room` bytes of what a stream has ready, and gives their number. */
size_t exchange_read_stream(Exchange *exchange, char *out, size_t room);

/* Refuses anything but a probe, since `limit` other connections are open. */
void exchange_turn_away(Exchange *exchange, size_t limit);

/* What is left of the request's own "timeout", which is known once it is decoded; else INFINITY. */
double exchange_seconds_left(const Exchange *exchange);

/* Why an exchange that has outlasted that, or --run-timeout, should fail. */
void exchange_explain_lateness(const Exchange *exchange, Error *err);

/* Cancels the work, and answers with the error: in a stream, as its last event. */
void exchange_fail(Exchange *exchange, const Error *err);
