/* Reference-counted working buffers, kept by capacity so that steady work allocates nothing.
 * One thread uses a pool at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"

typedef struct PoolBlock PoolBlock;

/* Starts as {0}, or with a limit. */
typedef struct {
    size_t limit;  /* on `in_use`; 0 for none */
    size_t in_use; /* bytes asked for and not given back */
    Arena arena;   /* in which small buffers share huge pages */
    PoolBlock *spare[256];
} Pool;

/* Uninitialised bytes, aligned to a cache line, with one reference. */
void *pool_take(Pool *pool, size_t bytes, Error *err);

void pool_retain(void *buffer);
bool pool_is_shared(const void *buffer);

/* Drops a reference. Accepts NULL. */
void pool_give(Pool *pool, void *buffer);

/* Frees the buffers, once none is in use. The pool can be used again. */
void pool_trim(Pool *pool);
