#include "api/http/limits.h"

#include "engine/base/memory.h"

bool limits_admit(Api *api, const Model *model, Error *err)
{
    const size_t model_bytes = model_total_bytes();
    const size_t in_flight = settings_bytes_in_flight(api->settings, model_bytes);
    if (api->in_flight.limit != in_flight)
        api->in_flight.limit = in_flight;
    scheduler_set_memory_budget(api->scheduler, settings_memory_budget(api->settings, model_bytes));
    return !model || scheduler_check_queue(api->scheduler, model, err);
}

bool limits_stop_metering(const Meter *meter, bool ok, Error *err)
{
    mem_use_meter(NULL);
    const bool was_refused = !ok && err->code == ERR_NO_MEMORY && meter->refusal;
    return was_refused ? meter_explain(meter, err) : ok;
}

bool limits_reserve_body(size_t limit, Buffer *body, Meter *meter, size_t size, Error *err)
{
    if (size > limit - body->size)
        return error_set(err, ERR_TOO_LARGE,
                         "the body is larger than the limit of %zu bytes (--max-body-size)", limit);
    if (size == 0 || body->size + size < body->capacity)
        return true;
    mem_use_meter(meter);
    buffer_reserve(body, size);
    return limits_stop_metering(meter, buffer_check(body, err), err) &&
           (meter_may_enter(meter) || meter_explain(meter, err));
}
