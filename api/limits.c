#include "api/limits.h"

#include <math.h>

#include "api/route.h"
#include "engine/base/clock.h"
#include "engine/base/memory.h"

bool limits_admit(Exchange *exchange, Error *err)
{
    Api *api = exchange->api;
    const size_t model_bytes = model_total_bytes();
    const size_t in_flight = settings_bytes_in_flight(api->settings, model_bytes);
    if (api->in_flight.limit != in_flight)
        api->in_flight.limit = in_flight;
    scheduler_set_memory_budget(api->scheduler, settings_memory_budget(api->settings, model_bytes));

    const Model *model = exchange->served.model;
    return !model || !route_has_job(exchange->route) ||
           scheduler_check_queue(api->scheduler, model, err);
}

/* Probes and metrics, which have no body and no job, must answer while the limit is reached. */
void limits_start_metering(Exchange *exchange)
{
    if (exchange->body.size > 0 || exchange->job || exchange->stage == STAGE_DEFLATE)
        mem_use_meter(&exchange->meter);
}

bool limits_stop_metering(const Exchange *exchange, bool ok, Error *err)
{
    mem_use_meter(NULL);
    const bool was_refused = !ok && err->code == ERR_NO_MEMORY && exchange->meter.refusal;
    return was_refused ? meter_explain(&exchange->meter, err) : ok;
}

bool limits_reserve_body(Exchange *exchange, size_t size, Error *err)
{
    Buffer *body = &exchange->body;
    if (body->size + size < body->capacity)
        return true;
    mem_use_meter(&exchange->meter);
    buffer_reserve(body, size);
    return limits_stop_metering(exchange, buffer_check(body, err), err) &&
           (meter_may_enter(&exchange->meter) || meter_explain(&exchange->meter, err));
}

void limits_settle(Exchange *exchange)
{
    const size_t held = exchange->reply.body.capacity + exchange->arena.bytes;
    if (exchange->meter.bytes > held)
        meter_remove(&exchange->meter, exchange->meter.bytes - held);
}

void exchange_turn_away(Exchange *exchange, size_t limit)
{
    if (exchange->stage == STAGE_ANSWERED || exchange->route->flags & ROUTE_PROBE)
        return;
    Error err;
    error_format(&err, ERR_BUSY,
                 "%zu other connections are open (--max-connections); try again soon", limit);
    exchange_fail(exchange, &err);
}

double exchange_seconds_left(const Exchange *exchange)
{
    if (exchange->timeout_microseconds == 0)
        return INFINITY;
    return exchange->trace.start + 1e-6 * (double)exchange->timeout_microseconds - clock_seconds();
}

bool limits_check_timeout(const Exchange *exchange, Error *err)
{
    return exchange_seconds_left(exchange) > 0 ||
           error_set(err, ERR_TIMEOUT, "the request outlasted its 'timeout' of %zu microseconds",
                     exchange->timeout_microseconds);
}

void exchange_explain_lateness(const Exchange *exchange, Error *err)
{
    const size_t seconds = exchange->api->settings->run_timeout;
    if (!limits_check_timeout(exchange, err))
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
