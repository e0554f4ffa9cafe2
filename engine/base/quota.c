#include "engine/base/quota.h"

#include "engine/base/sizes.h"

enum {
    SMALL_REQUEST_BYTES = 64 * 1024
};

/* Large requests leave an eighth of the quota to small ones. */
static size_t share_for(const Quota *quota, size_t bytes)
{
    const size_t limit = quota->limit;
    return bytes > SMALL_REQUEST_BYTES ? limit - limit / 8 : limit;
}

static ErrorCode claim(const Meter *meter, size_t bytes)
{
    size_t total;
    if (meter->is_cut_off)
        return ERR_CANCELLED;
    if (__builtin_add_overflow(meter->bytes, bytes, &total))
        return ERR_INVALID;
    const size_t share = share_for(meter->quota, total);
    if (total > share)
        return ERR_INVALID;
    size_t used = meter->quota->used;
    while (used + bytes <= share) {
        if (atomic_compare_exchange_weak(&meter->quota->used, &used, used + bytes))
            return ERR_NONE;
    }
    return ERR_BUSY;
}

bool meter_add(Meter *meter, size_t bytes)
{
    const ErrorCode refusal = claim(meter, bytes);
    if (refusal == ERR_NONE)
        meter->bytes += bytes;
    else
        meter->refusal = refusal;
    return refusal == ERR_NONE;
}

bool meter_may_enter(Meter *meter)
{
    const Quota *quota = meter->quota;
    if (meter->bytes <= SMALL_REQUEST_BYTES || quota->used - meter->bytes <= quota->limit / 2)
        return true;
    meter->refusal = ERR_BUSY;
    return false;
}

bool meter_explain(const Meter *meter, Error *err)
{
    const size_t limit = meter->quota->limit;
    if (meter->refusal == ERR_CANCELLED)
        return error_set(err, ERR_CANCELLED, "the request was cancelled");
    if (meter->refusal == ERR_BUSY)
        return error_set(err, ERR_BUSY,
                         "other requests fill the limit of %zu bytes (--max-bytes-in-flight); try "
                         "again soon",
                         limit);
    return error_set(err, ERR_INVALID,
                     "the request and its answer do not fit the limit of %zu bytes "
                     "(--max-bytes-in-flight); send it in parts",
                     limit);
}

void meter_remove(Meter *meter, size_t bytes)
{
    bytes = size_min(bytes, meter->bytes);
    if (bytes == 0)
        return;
    meter->bytes -= bytes;
    atomic_fetch_sub(&meter->quota->used, bytes);
}

void meter_move(Meter *to, Meter *from)
{
    to->bytes += from->bytes;
    from->bytes = 0;
}
