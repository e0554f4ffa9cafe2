/* What a route is, and how a request finds its own. */
#pragma once

#include <stdint.h>

#include "api/http/reply.h"
#include "api/http/request_head.h"
#include "engine/runtime/job.h"

typedef struct Exchange Exchange;

/* What the routes of one API have in common. */
typedef struct {
    const char *path_prefix; /* a path with no route gets the dialect whose prefix is longest */
    const char *key_header;
    const char *key_scheme; /* the word before the key */
    const char *key_field;  /* of the body or the query, where the key may be instead; or NULL */
    unsigned wrong_key_status;
    /* May be NULL. Keeps what the headers say of the body, before any of it has come. */
    bool (*read_head)(Exchange *exchange, const RequestHead *head, Error *err);
    /* Sets exchange->json, for a handler that asks. */
    bool (*read_body)(Exchange *exchange, Error *err);
    /* Appends the error's JSON. A stream that has begun keeps its own status. */
    void (*put_error)(Reply *reply, unsigned status, const Error *err);
    const char *last_event; /* of a stream that succeeds, or NULL */
} Dialect;

/* A route writes JSON into exchange->reply.body, under status 200 unless it says otherwise. */
typedef struct {
    /* In place of all the rest: writes a reply that needs no body and cannot fail. */
    void (*answer)(Exchange *exchange);

    size_t state_size; /* of exchange->state, which starts as zeros */
    /* Writes the reply, or sets exchange->job. It may run on any thread. */
    bool (*start)(Exchange *exchange, Error *err);
    /* For a job that succeeded: roughly the bytes of text that `finish` formats. NULL for few. */
    size_t (*reply_cost)(const Exchange *exchange);
    /* Writes the reply, which in a stream is one more event. It may run on any thread. */
    bool (*finish)(Exchange *exchange, Error *err);
    /* Writes one event of a stream, or nothing. */
    void (*event)(Exchange *exchange, const JobEvent *event);
} Handler;

enum {
    ROUTE_PUBLIC = 1 << 0,     /* needs no key */
    ROUTE_ANY_STATE = 1 << 1,  /* its model need not be ready: served.model may be NULL */
    ROUTE_STREAMS = 1 << 2,    /* answers with server-sent events */
    ROUTE_COMPRESSES = 1 << 3, /* honours Accept-Encoding */
    ROUTE_ORDERS = 1 << 4,     /* its job is an order, and its model only a name */
    ROUTE_READS_BODY = 1 << 5, /* though it is a GET */
    ROUTE_OFF_LOOP = 1 << 6,   /* even a small request may take long to read or to answer */
    ROUTE_UPLOADS = 1 << 7,    /* its body is a recording, which may be large and slow to come */
};

typedef struct {
    const char *method; /* NULL ends a table */
    /* A leading MODEL_PATH stands for /v2/models/NAME[/versions/N], and another for NAME. */
    const char *path;
    const Dialect *dialect;
    const Handler *handler;
    unsigned flags;
} Route;

#define MODEL_PATH "{model}"
#define FILE_PATH "{file}"

typedef struct {
    const Route *route;     /* may have another method, when none has the right one */
    const Dialect *dialect; /* even when there is no route */
    char model[256];        /* empty unless the route names one */
    int64_t version;
    const char *file; /* the end of the path, where the route has FILE_PATH */
} RouteMatch;

/* Some route's dialect must have an empty prefix. */
bool route_find(const Route *routes, const char *method, const char *path, RouteMatch *out,
                Error *err);

typedef struct {
    char text[64];
} RouteName;

/* The path as the metrics, the log and the OpenAPI document spell it; "other" for NULL. */
RouteName route_name(const Route *route);
