/* Reference-counted working buffers, kept by capacity so that steady work allocates nothing.
 * One thread uses a pool at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/base/budget.h"

/* Starts as {0}, with a limit, or with a budget. */
typedef struct {
    size_t limit;        /* on `in_use`, when there is no budget; 0 for none */
    Budget *budget;      /* that bounds this pool and others together */
    bool is_reserved;    /* its users have reserved all that they take, so it refuses nothing */
    bool serves_several; /* requests, so that none is to blame when the limit is passed */

    size_t in_use;   /* bytes asked for and not given back */
    size_t borrowed; /* from the budget, unless reserved */
    Arena arena;     /* in which small buffers share huge pages */
    PoolBlock *spare[CLASS_COUNT];
} Pool;

/* The most that can be in use. */
size_t pool_limit(const Pool *pool);

/* What a new buffer of this size takes from a budget. */
size_t pool_footprint(size_t bytes);

/* Uninitialised bytes, aligned to a cache line, with one reference. Fails with ERR_INVALID past the
 * limit, and with ERR_BUSY when other requests have the room. */
void *pool_take(Pool *pool, size_t bytes, Error *err);

void pool_retain(void *buffer);
bool pool_is_shared(const void *buffer);

/* Drops a reference. Accepts NULL. */
void pool_give(Pool *pool, void *buffer);

/* Frees the buffers, once none is in use. The pool can be used again. */
void pool_trim(Pool *pool);
