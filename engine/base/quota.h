/* Counts the bytes that requests hold outside the lanes, against one quota for them all. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

/* The limit may change at any time. */
typedef struct {
    atomic_size_t limit;
    atomic_size_t used;
} Quota;

/* One request's part of a quota. One thread uses it at a time, but any may cut it off. */
typedef struct {
    Quota *quota;
    size_t bytes;
    ErrorCode refusal; /* the latest */
    atomic_bool is_cut_off;
} Meter;

/* Gives false, and sets `refusal`, when the bytes do not fit or the meter is cut off. */
bool meter_add(Meter *meter, size_t bytes);

/* For a request that is still arriving: gives false, and sets `refusal`, when it is large and
 * others hold half of the quota. The rest is for the answers of requests that are already in. */
bool meter_may_enter(Meter *meter);

/* Says why: ERR_INVALID if they could never fit, else ERR_BUSY or ERR_CANCELLED. Gives false. */
bool meter_explain(const Meter *meter, Error *err);

/* Adds bytes, or says why not. With no meter, or no quota, any fit. */
static inline bool meter_keep(Meter *meter, size_t bytes, Error *err)
{
    return !meter || !meter->quota || meter_add(meter, bytes) || meter_explain(meter, err);
}

/* Takes off `bytes`, or all that it has. */
void meter_remove(Meter *meter, size_t bytes);

/* Between two meters of one quota. */
void meter_move(Meter *to, Meter *from);
