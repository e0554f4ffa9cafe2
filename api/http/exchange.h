/* One request, from its head to its reply. The server feeds it bytes and moves it through its
 * stages; nothing here knows of sockets. One thread uses an exchange at a time. */
#pragma once

#include "api/codec/request_json.h"
#include "api/http/api.h"
#include "api/http/compression.h"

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

struct Exchange {
    Api *api;
    const Route *route; /* NULL for an unknown path */
    const Dialect *dialect;
    ServedModel served; /* for a route that names a model */
    const char *file;   /* for one that names a file; borrowed from the head's path */
    bool streams;       /* the reply is server-sent events */
    bool has_binary;    /* tensors follow the body's JSON */

    bool awaits_key;     /* its head had none, and its body is yet to be searched */
    Meter keyless_meter; /* on the body, until then */
    uint64_t owner;      /* tells its key from others */

    Buffer body;
    const char *content_type; /* borrowed from the head; may be NULL */
    const char *user_agent;   /* likewise */
    Coding body_coding;
    Coding reply_coding;
    size_t json_size; /* of the part of the body before its binary tensors */
    RequestJson json; /* it and the scratch arena last while the handler's `start` runs */
    Arena scratch;

    const char *id; /* the client's, or NULL */
    void *state;    /* the route's own */
    Arena arena;    /* holds those two */
    Job *job;
    size_t timeout_microseconds; /* the client's own, or 0 */
    Meter meter;                 /* on all that the exchange holds */

    Reply reply;
    Stage stage;
    ErrorCode failure;
    RequestStats stats;
};

/* Checks the origin and the key, and finds the route and the model. Close the exchange in any case.
 */
void exchange_open(Exchange *exchange, Api *api, const RequestHead *head);

/* Counts the request, once the reply is sent or given up. */
void exchange_end(Exchange *exchange, bool was_delivered);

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
    MOST_COST_ON_LOOP = 16 * 1024, /* about a millisecond */
    BINARY_DISCOUNT = 32, /* bytes that are copied in the time that one byte of text takes */
};

/* Another thread may stop this early by cutting off the meter. If the stage is then as it was, the
 * exchange can only be failed. */
void exchange_compute(Exchange *exchange);

void exchange_submit(Exchange *exchange, JobNotify *notify, void *context);

/* Adds a short run of the job's new events to a streamed reply; another notification follows if
 * some are left. Moves on once the job has ended and none is. */
void exchange_collect(Exchange *exchange);

/* Refuses anything but a probe, since `limit` other connections are open. */
void exchange_turn_away(Exchange *exchange, size_t limit);

/* What is left of the request's own "timeout", which is known once it is decoded; else INFINITY. */
double exchange_seconds_left(const Exchange *exchange);

/* Fails with ERR_TIMEOUT once nothing is left. */
bool exchange_check_timeout(const Exchange *exchange, Error *err);

/* Why an exchange that has outlasted that, or --run-timeout, should fail. */
void exchange_explain_lateness(const Exchange *exchange, Error *err);

/* Cancels the work, and answers with the error: in a stream, as its last event. The second is for
 * a status that no ErrorCode stands for. */
void exchange_fail(Exchange *exchange, const Error *err);
void exchange_fail_with_status(Exchange *exchange, const Error *err, unsigned status);

static inline bool exchange_uploads(const Exchange *exchange)
{
    return exchange->route && exchange->route->flags & ROUTE_UPLOADS;
}

static inline size_t exchange_body_limit(const Exchange *exchange)
{
    const Settings *settings = exchange->api->settings;
    return exchange_uploads(exchange) ? settings->max_upload_size : settings->max_body_size;
}

/* The model whose queue the exchange's job would join, or NULL. */
static inline const Model *exchange_job_model(const Exchange *exchange)
{
    return exchange->route && exchange->route->handler->finish ? exchange->served.model : NULL;
}
