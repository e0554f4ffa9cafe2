/* What a route is, and what its handlers share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "api/exchange.h"
#include "api/request_json.h"
#include "engine/runtime/generation.h"

/* A route writes JSON into exchange->reply.body, under status 200 unless it says otherwise. */
typedef struct {
    /* Writes the reply, or sets exchange->job. It may run on any thread. */
    bool (*start)(Exchange *exchange, Error *err);
    /* For a job that succeeded: roughly the bytes of text that `finish` has to format. */
    size_t (*reply_cost)(const Exchange *exchange);
    /* Writes the reply, which in a stream is the last event. It may run on any thread. */
    bool (*finish)(Exchange *exchange, Error *err);
    /* Writes one event of a stream, or nothing. */
    void (*event)(Exchange *exchange, const GenerationEvent *event);
} Handler;

enum {
    ROUTE_PROBE = 1 << 0,      /* needs no key */
    ROUTE_ANY_STATE = 1 << 1,  /* its model need not be ready: served.model may be NULL */
    ROUTE_STREAMS = 1 << 2,    /* answers with server-sent events */
    ROUTE_COMPRESSES = 1 << 3, /* honours Accept-Encoding */
    ROUTE_ORDERS = 1 << 4,     /* its job is an order, and its model only a name */
};

struct Route {
    const char *method;
    /* A leading MODEL_PATH stands for /v2/models/NAME[/versions/N], and another for NAME. */
    const char *path;
    unsigned flags;
    const Handler *handler;
};

static inline bool route_has_job(const Route *route)
{
    return route->handler->finish != NULL;
}

#define MODEL_PATH "{model}"
#define FILE_PATH "{file}"

typedef struct {
    const Route *route; /* may have another method, when none has the right one */
    char model[256];    /* empty unless the route names one */
    int64_t version;
    const char *file; /* the end of the path, where the route has FILE_PATH */
} RouteMatch;

bool route_find(const char *method, const char *path, RouteMatch *out, Error *err);

/* The table's rows, by number. NULL stands for MOST_ROUTES, and for any number past the end. */
const Route *route_at(size_t index);
size_t route_index(const Route *route);

typedef struct {
    char text[64];
} RouteName;

/* The path as the metrics, the log and the OpenAPI document spell it; "other" for NULL. */
RouteName route_name(const Route *route);

enum {
    BINARY_DISCOUNT = 32 /* bytes that are copied in the time that one byte of text takes */
};

#define EVENT_START "data: "
#define EVENT_END "\n\n"

#define JSON_SIZE_HEADER "Inference-Header-Content-Length"

/* Sets a header, in place of any of that name. */
void reply_set_header(Reply *reply, const char *name, const char *value);

/* Parses the body's JSON, and keeps its "id". Free `out` in any case. */
bool exchange_parse(Exchange *exchange, RequestJson *out, Error *err);

/* Opens a reply's object with the request's id and the model's name and version. */
void exchange_put_identity(Exchange *exchange);
