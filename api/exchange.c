#include "api/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "api/json_writer.h"
#include "api/limits.h"
#include "api/openai.h"
#include "api/route.h"
#include "engine/base/sizes.h"

enum {
    MOST_INFLATION = 1032, /* that the deflate format allows */
    USUAL_REPLY_BYTES = 1000,
    MAX_ID_BYTES = 1024, /* it is repeated in each result and event */
};

void reply_set_header(Reply *reply, const char *name, const char *value)
{
    size_t at = 0;
    while (at < reply->header_count && strcmp(reply->headers[at].name, name) != 0)
        at++;
    if (at == MAX_REPLY_HEADERS)
        return;
    reply->header_count += at == reply->header_count;
    ReplyHeader *header = &reply->headers[at];
    header->name = name;
    *(char *)mempcpy(header->value, value, size_min(strlen(value), sizeof header->value - 1)) =
        '\0';
}

static void reply_reset(Reply *reply, unsigned status)
{
    buffer_free(&reply->body);
    reply->status = status;
    reply->header_count = 0;
    reply_set_header(reply, "Content-Type", "application/json");
}

static unsigned status_of(ErrorCode code)
{
    switch (code) {
    case ERR_INVALID:
    case ERR_UNSUPPORTED:
        return 400;
    case ERR_FORBIDDEN:
        return 403;
    case ERR_NOT_FOUND:
        return 404;
    case ERR_TOO_LARGE:
        return 413;
    case ERR_BUSY:
        return 429;
    case ERR_UNAVAILABLE:
    case ERR_CANCELLED:
    case ERR_NO_MEMORY:
        return 503;
    case ERR_TIMEOUT:
        return 504;
    default:
        return 500;
    }
}

static void fail_with_status(Exchange *exchange, const Error *err, unsigned status)
{
    job_release(exchange->job);
    exchange->job = NULL;
    exchange->failure = err->code;
    exchange->trace.status = status;
    exchange->stage = STAGE_ANSWERED;
    buffer_free(&exchange->body);

    Reply *reply = &exchange->reply;
    if (!reply->is_stream)
        reply_reset(reply, status);
    reply->body.failed = false;
    if (reply->status == 429 || reply->status == 503)
        reply_set_header(reply, "Retry-After", "1");
    if (exchange->speaks_openai && reply->status == 504)
        reply_set_header(reply, "X-Should-Retry", "false"); /* it would take as long again */
    buffer_append_text(&reply->body, reply->is_stream ? EVENT_START "{\"error\":" : "{\"error\":");
    if (exchange->speaks_openai)
        openai_put_error(&reply->body, status, err);
    else
        json_put_text(&reply->body, err->message);
    buffer_append_text(&reply->body, reply->is_stream ? "}" EVENT_END : "}\n");
    limits_settle(exchange);
}

void exchange_fail(Exchange *exchange, const Error *err)
{
    fail_with_status(exchange, err, status_of(err->code));
}

/* Fails with a status that belongs to HTTP alone, and the header that goes with it. */
static void refuse(Exchange *exchange, const Error *err, unsigned status, const char *header,
                   const char *value)
{
    fail_with_status(exchange, err, status);
    reply_set_header(&exchange->reply, header, value);
}

static bool refuse_size(const Exchange *exchange, Error *err)
{
    return error_set(err, ERR_TOO_LARGE,
                     "the body is larger than the limit of %zu bytes (--max-body-size)",
                     exchange->api->settings->max_body_size);
}

static bool read_headers(Exchange *exchange, const RequestHead *head, Error *err)
{
    /* Its body means nothing and is dropped, so a probe, which needs no key, can take no room. */
    if (strcmp(exchange->route->method, "GET") == 0) {
        exchange->stage = STAGE_DECODE;
        return true;
    }
    const char *length = head_get(head, "Content-Length");
    const size_t size = length ? strtoull(length, NULL, 10) : 0;
    if (size > exchange->api->settings->max_body_size)
        return refuse_size(exchange, err);
    if (size > 0 && !limits_reserve_body(exchange, size, err))
        return false;

    const char *coding = head_get(head, "Content-Encoding");
    exchange->body_coding = coding_from_name(coding);
    if (exchange->body_coding == CODING_UNKNOWN)
        return error_set(err, ERR_UNSUPPORTED,
                         "Content-Encoding '%.40s' is not supported; use gzip or deflate", coding);

    /* Compressing is far slower than a local network. Libraries that list every coding that they
     * know do not get it; a client that asks for one does. */
    const Coding accepted = coding_from_name(head_get(head, "Accept-Encoding"));
    if (exchange->route->flags & ROUTE_COMPRESSES && accepted != CODING_UNKNOWN)
        exchange->reply_coding = accepted;

    const char *json_size = head_get(head, JSON_SIZE_HEADER);
    exchange->has_binary = json_size != NULL;
    if (json_size && (!*json_size || json_size[strspn(json_size, "0123456789")]))
        return error_set(err, ERR_INVALID,
                         JSON_SIZE_HEADER " must be a number of bytes, not '%.40s'", json_size);
    exchange->json_size = json_size ? strtoull(json_size, NULL, 10) : 0;
    return true;
}

static bool find_model(Exchange *exchange, const RouteMatch *match, Error *err)
{
    const unsigned flags = exchange->route->flags;
    if (!(flags & ROUTE_ORDERS)) {
        if (!match->model[0] || registry_acquire(exchange->api->registry, match->model,
                                                 match->version, &exchange->served, err))
            return true;
        if (err->code != ERR_UNAVAILABLE || !(flags & ROUTE_ANY_STATE))
            return false;
    }
    exchange->served.name = arena_copy(&exchange->arena, match->model, strlen(match->model), err);
    return exchange->served.name != NULL;
}

void exchange_open(Exchange *exchange, Api *api, const RequestHead *head)
{
    *exchange = (Exchange){
        .api = api, .meter.quota = &api->in_flight, .speaks_openai = openai_owns_path(head->path)};
    reply_reset(&exchange->reply, 200);
    trace_start(exchange, head);
    const char *method = strcmp(head->method, "HEAD") == 0 ? "GET" : head->method;
    RouteMatch match;
    Error err;
    const bool found = route_find(method, head->path, &match, &err);
    const Route *route = exchange->route = match.route;
    exchange->file = match.file;
    exchange->streams = found && route->flags & ROUTE_STREAMS;

    const bool is_public = found && route->flags & ROUTE_PROBE && !is_preflight(head);
    if (!origins_admit(&api->origins, head, &exchange->reply.envelope, &err) && !is_public) {
        exchange_fail(exchange, &err);
        return;
    }
    if (is_preflight(head)) {
        exchange->reply.status = 204;
        exchange->stage = STAGE_ANSWERED;
    } else if (api->keys.count > 0 && !is_public &&
               !keys_accept(&api->keys, head_get(head, "Authorization"))) {
        error_format(
            &err, ERR_INVALID,
            "the API key is missing or wrong; send the header 'Authorization: Bearer KEY'");
        refuse(exchange, &err, 401, "WWW-Authenticate", "Bearer");
    } else if (found && strcmp(route->method, method) != 0) {
        error_format(&err, ERR_INVALID, "this route takes %s, not %.20s", route->method, method);
        refuse(exchange, &err, 405, "Allow", route->method);
    } else if (!found || !find_model(exchange, &match, &err) || !limits_admit(exchange, &err) ||
               !read_headers(exchange, head, &err)) {
        exchange_fail(exchange, &err);
    }
}

void exchange_close(Exchange *exchange)
{
    job_release(exchange->job);
    model_release(exchange->served.model);
    buffer_free(&exchange->body);
    buffer_free(&exchange->reply.body);
    arena_free(&exchange->arena);
    meter_remove(&exchange->meter, SIZE_MAX);
}

void exchange_receive(Exchange *exchange, const char *data, size_t size)
{
    if (exchange->stage != STAGE_RECEIVE)
        return;
    Error err;
    const bool fits = size <= exchange->api->settings->max_body_size - exchange->body.size;
    if (fits ? limits_reserve_body(exchange, size, &err) : refuse_size(exchange, &err))
        buffer_append(&exchange->body, data, size);
    else
        exchange_fail(exchange, &err);
}

void exchange_end_body(Exchange *exchange)
{
    const bool is_compressed = exchange->body_coding != CODING_NONE && exchange->body.size > 0;
    if (exchange->stage == STAGE_RECEIVE)
        exchange->stage = is_compressed ? STAGE_INFLATE : STAGE_DECODE;
}

bool exchange_computes(const Exchange *exchange)
{
    const Stage stage = exchange->stage;
    return stage == STAGE_INFLATE || stage == STAGE_DECODE || stage == STAGE_ENCODE ||
           stage == STAGE_DEFLATE;
}

size_t exchange_cost(const Exchange *exchange)
{
    const size_t size = exchange->body.size;
    /* A body may inflate a thousandfold, so only a tiny one is sure to be quick. */
    if (exchange->stage == STAGE_INFLATE)
        return size + size_min(size * MOST_INFLATION / BINARY_DISCOUNT, MOST_COST_ON_LOOP);
    if (exchange->stage == STAGE_ENCODE)
        return exchange->route->handler->reply_cost(exchange);
    if (exchange->stage == STAGE_DEFLATE)
        return exchange->reply.body.size;
    /* A generating model tokenizes even what comes as binary. */
    const Model *model = exchange->served.model;
    const size_t text =
        exchange->has_binary && model && model->graph ? size_min(exchange->json_size, size) : size;
    return text + (size - text) / BINARY_DISCOUNT;
}

bool exchange_parse(Exchange *exchange, RequestJson *out, Error *err)
{
    const char *id = NULL;
    if (!request_json_parse(exchange->body.data, exchange->json_size,
                            exchange->api->settings->max_json_depth, out, err) ||
        !json_read_string(json_get(out->root, "id"), &id, err))
        return false;
    if (id && strlen(id) > MAX_ID_BYTES)
        return error_set(err, ERR_INVALID, "'id' may have at most %d bytes", MAX_ID_BYTES);
    exchange->id = id ? arena_copy(&exchange->arena, id, strlen(id), err) : NULL;
    return !id || exchange->id;
}

void exchange_put_identity(Exchange *exchange)
{
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{");
    if (exchange->id) {
        json_put_key(out, "id");
        json_put_text(out, exchange->id);
    }
    json_put_key(out, "model_name");
    json_put_text(out, exchange->served.name);
    json_put_key(out, "model_version");
    buffer_append_text(out, "\"");
    json_put_integer(out, exchange->served.version);
    buffer_append_text(out, "\"");
}

static bool decode(Exchange *exchange, Error *err)
{
    Buffer *body = &exchange->body;
    if (!exchange->has_binary)
        exchange->json_size = body->size;
    if (exchange->json_size > body->size)
        return error_set(err, ERR_INVALID, JSON_SIZE_HEADER " is %zu, but the body has %zu bytes",
                         exchange->json_size, body->size);
    const bool ok = exchange->route->handler->start(exchange, err);
    buffer_free(body);
    return ok && buffer_check(&exchange->reply.body, err);
}

static void start_events(Reply *reply)
{
    reply_set_header(reply, "Content-Type", "text/event-stream; charset=utf-8");
    reply_set_header(reply, "Cache-Control", "no-cache");
    reply_set_header(reply, "X-Accel-Buffering", "no"); /* or nginx holds the events back */
}

static bool encode(Exchange *exchange, Error *err)
{
    Reply *reply = &exchange->reply;
    const size_t start = reply->body.size;
    buffer_reserve(&reply->body, USUAL_REPLY_BYTES);
    if (exchange->streams) {
        start_events(reply);
        buffer_append_text(&reply->body, EVENT_START);
    }
    if (!exchange->route->handler->finish(exchange, err)) {
        buffer_resize(&reply->body, start);
        return false;
    }
    if (exchange->streams)
        buffer_append_text(&reply->body, EVENT_END);
    job_release(exchange->job);
    exchange->job = NULL;
    if (!buffer_check(&reply->body, err)) {
        buffer_resize(&reply->body, start);
        return false;
    }
    return true;
}

static bool compute_stage(Exchange *exchange, Error *err)
{
    switch (exchange->stage) {
    case STAGE_INFLATE:
        return limits_admit(exchange, err) &&
               buffer_inflate(&exchange->body, exchange->api->settings->max_body_size, err);
    case STAGE_DECODE:
        return limits_admit(exchange, err) && decode(exchange, err) &&
               limits_check_timeout(exchange, err);
    case STAGE_ENCODE:
        return encode(exchange, err);
    default:
        reply_set_header(&exchange->reply, "Content-Encoding", coding_name(exchange->reply_coding));
        return buffer_deflate(&exchange->reply.body, exchange->reply_coding, err);
    }
}

void exchange_compute(Exchange *exchange)
{
    Error err;
    limits_start_metering(exchange);
    const bool ok = limits_stop_metering(exchange, compute_stage(exchange, &err), &err);
    if (!ok && exchange->meter.is_cut_off)
        return;
    if (!ok) {
        exchange_fail(exchange, &err);
    } else if (exchange->stage == STAGE_INFLATE) {
        exchange->stage = STAGE_DECODE;
    } else if (exchange->stage == STAGE_ENCODE && exchange->reply_coding != CODING_NONE) {
        exchange->stage = STAGE_DEFLATE;
    } else if (exchange->job) {
        exchange->stage = STAGE_SUBMIT;
    } else {
        exchange->stage = STAGE_ANSWERED;
        limits_settle(exchange);
    }
}

void exchange_submit(Exchange *exchange, JobNotify *notify, void *context)
{
    Error err;
    const Api *api = exchange->api;
    job_meter(exchange->job)->quota = exchange->meter.quota;
    meter_move(job_meter(exchange->job), &exchange->meter);
    if (exchange->route->flags & ROUTE_ORDERS
            ? !orders_submit(api->orders, exchange->job, notify, context, &err)
            : !scheduler_submit(api->scheduler, exchange->job, notify, context, &err)) {
        exchange_fail(exchange, &err);
        return;
    }
    exchange->stage = STAGE_RUN;
    /* A tensor model's stream is one event, so until then an error can have its own status. */
    exchange->reply.is_stream = exchange->streams && model_searches(exchange->served.model);
    if (exchange->reply.is_stream)
        start_events(&exchange->reply);
}
