#include "api/http/exchange.h"

#include <math.h>

#include "api/http/key_check.h"
#include "api/http/limits.h"
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/jobs/inference.h"

enum {
    MOST_INFLATION = 1032, /* that the deflate format allows */
    USUAL_REPLY_BYTES = 1000,
};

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

/* From now on only what the exchange still holds is counted. */
static void mark_answered(Exchange *exchange)
{
    exchange->stage = STAGE_ANSWERED;
    meter_remove(&exchange->keyless_meter, SIZE_MAX);
    const size_t held = exchange->reply.body.capacity + exchange->arena.bytes;
    if (exchange->meter.bytes > held)
        meter_remove(&exchange->meter, exchange->meter.bytes - held);
}

void exchange_fail_with_status(Exchange *exchange, const Error *err, unsigned status)
{
    job_release(exchange->job);
    exchange->job = NULL;
    exchange->failure = err->code;
    exchange->stats.status = status;
    buffer_free(&exchange->body);

    Reply *reply = &exchange->reply;
    if (!reply->is_stream)
        reply_reset(reply, status);
    reply->body.failed = false;
    if (reply->status == 429 || reply->status == 503)
        reply_set_header(reply, "Retry-After", "1");
    buffer_append_text(&reply->body, reply->is_stream ? EVENT_START : "");
    exchange->dialect->put_error(reply, status, err);
    buffer_append_text(&reply->body, reply->is_stream ? EVENT_END : "\n");
    mark_answered(exchange);
}

void exchange_fail(Exchange *exchange, const Error *err)
{
    exchange_fail_with_status(exchange, err, status_of(err->code));
}

void exchange_end(Exchange *exchange, bool was_delivered)
{
    RequestStats *stats = &exchange->stats;
    if (exchange->failure == ERR_CANCELLED || (!was_delivered && stats->status == 0))
        stats->status = STATUS_CLIENT_LEFT;
    else if (stats->status == 0)
        stats->status = exchange->reply.status;
    const Route *route = exchange->route;
    request_stats_end(stats, &exchange->api->http_stats,
                      route ? (size_t)(route - exchange->api->routes) : MOST_ROUTES,
                      route && route->handler->finish ? exchange->served.stats : NULL);
}

void exchange_close(Exchange *exchange)
{
    job_release(exchange->job);
    model_release(exchange->served.model);
    buffer_free(&exchange->body);
    buffer_free(&exchange->reply.body);
    arena_free(&exchange->arena);
    meter_remove(&exchange->meter, SIZE_MAX);
    meter_remove(&exchange->keyless_meter, SIZE_MAX);
}

void exchange_receive(Exchange *exchange, const char *data, size_t size)
{
    if (exchange->stage != STAGE_RECEIVE)
        return;
    Error err;
    if ((!exchange->awaits_key || key_check_room(exchange, size, &err)) &&
        limits_reserve_body(exchange_body_limit(exchange), &exchange->body, &exchange->meter, size,
                            &err))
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

static size_t stage_cost(const Exchange *exchange)
{
    const size_t size = exchange->body.size;
    /* A body may inflate a thousandfold, so only a tiny one is sure to be quick. */
    if (exchange->stage == STAGE_INFLATE)
        return size + size_min(size * MOST_INFLATION / BINARY_DISCOUNT, MOST_COST_ON_LOOP);
    const Handler *handler = exchange->route->handler;
    if (exchange->stage == STAGE_ENCODE)
        return handler->reply_cost ? handler->reply_cost(exchange) : 0;
    if (exchange->stage == STAGE_DEFLATE)
        return exchange->reply.body.size;
    /* A generating model tokenizes even what comes as binary. */
    const Model *model = exchange->served.model;
    const size_t text = exchange->has_binary && model && !signature_takes_text(model)
                            ? size_min(exchange->json_size, size)
                            : size;
    return text + (size - text) / BINARY_DISCOUNT;
}

size_t exchange_cost(const Exchange *exchange)
{
    /* A small file may hold hours of sound, so it keeps off the thread of the smallest bodies. */
    if (exchange_uploads(exchange) && exchange->stage == STAGE_DECODE)
        return size_max(stage_cost(exchange), MEBIBYTE);
    const size_t least = exchange->route->flags & ROUTE_OFF_LOOP ? MOST_COST_ON_LOOP + 1 : 0;
    return size_max(stage_cost(exchange), least);
}

static bool decode(Exchange *exchange, Error *err)
{
    const Handler *handler = exchange->route->handler;
    if (exchange->awaits_key && !key_check_body(exchange, err))
        return false;
    if (handler->answer) {
        handler->answer(exchange);
        return buffer_check(&exchange->reply.body, err);
    }
    if (!exchange->has_binary)
        exchange->json_size = exchange->body.size;
    if (handler->state_size > 0 &&
        !(exchange->state = arena_alloc(&exchange->arena, 1, handler->state_size, err)))
        return false;
    const bool ok = handler->start(exchange, err);
    request_json_free(&exchange->json);
    arena_free(&exchange->scratch);
    buffer_free(&exchange->body);
    return ok && buffer_check(&exchange->reply.body, err);
}

static bool encode(Exchange *exchange, Error *err)
{
    Reply *reply = &exchange->reply;
    const size_t start = reply->body.size;
    buffer_reserve(&reply->body, USUAL_REPLY_BYTES);
    if (exchange->streams) {
        reply_set_stream_headers(reply);
        buffer_append_text(&reply->body, EVENT_START);
    }
    bool ok = exchange->route->handler->finish(exchange, err);
    if (exchange->streams)
        buffer_append_text(&reply->body, EVENT_END);
    if (exchange->streams && exchange->dialect->last_event)
        buffer_printf(&reply->body, EVENT_START "%s" EVENT_END, exchange->dialect->last_event);
    job_release(exchange->job);
    exchange->job = NULL;
    ok = ok && buffer_check(&reply->body, err);
    if (!ok)
        buffer_resize(&reply->body, start);
    return ok;
}

static bool compute_stage(Exchange *exchange, Error *err)
{
    switch (exchange->stage) {
    case STAGE_INFLATE:
        return limits_admit(exchange->api, exchange_job_model(exchange), err) &&
               buffer_inflate(&exchange->body, exchange_body_limit(exchange), err);
    case STAGE_DECODE:
        return limits_admit(exchange->api, exchange_job_model(exchange), err) &&
               decode(exchange, err) && exchange_check_timeout(exchange, err);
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
    /* Probes and metrics, which have no body and no job, must answer while the limit is reached. */
    if (exchange->body.size > 0 || exchange->job || exchange->stage == STAGE_DEFLATE)
        mem_use_meter(&exchange->meter);
    const bool ok = limits_stop_metering(&exchange->meter, compute_stage(exchange, &err), &err);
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
        mark_answered(exchange);
    }
}

void exchange_submit(Exchange *exchange, JobNotify *notify, void *context)
{
    Error err;
    const Api *api = exchange->api;
    job_set_owner(exchange->job, exchange->owner);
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
    exchange->reply.is_stream = exchange->streams && exchange->served.model->searches;
    if (exchange->reply.is_stream)
        reply_set_stream_headers(&exchange->reply);
}

double exchange_seconds_left(const Exchange *exchange)
{
    if (exchange->timeout_microseconds == 0)
        return INFINITY;
    return exchange->stats.start + 1e-6 * (double)exchange->timeout_microseconds - clock_seconds();
}

bool exchange_check_timeout(const Exchange *exchange, Error *err)
{
    return exchange_seconds_left(exchange) > 0 ||
           error_set(err, ERR_TIMEOUT, "the request outlasted its 'timeout' of %zu microseconds",
                     exchange->timeout_microseconds);
}

void exchange_explain_lateness(const Exchange *exchange, Error *err)
{
    const size_t seconds = exchange->api->settings->run_timeout;
    if (!exchange_check_timeout(exchange, err))
        return;
    if (exchange->stage == STAGE_RUN &&
        !scheduler_has_started(exchange->api->scheduler, exchange->job))
        error_format(err, ERR_BUSY,
                     "the request waited %zu s in the queue (--run-timeout); try again soon",
                     seconds);
    else
        error_format(err, ERR_TIMEOUT,
                     "the request took more than %zu s (--run-timeout); send less at a time",
                     seconds);
}
