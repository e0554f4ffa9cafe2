/* The memory that all lanes compute in, under one limit. Thread-safe.
 *
 * An eighth of it is for the pools' own arenas, which need no lock and share huge pages, but cannot
 * free one block. The rest is lent a block at a time. A block that comes back is kept for any pool,
 * and freed as soon as its room is needed. After those, so is what lies on the shelf. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "engine/base/error.h"
#include "engine/base/pool_block.h"
#include "engine/base/shelf.h"

/* Starts with initialised locks and a limit, which may change later. */
typedef struct {
    atomic_size_t limit;
    atomic_bool serves_several; /* requests; one that is alone has only itself to blame */
    pthread_mutex_t lock;
    size_t promised;    /* to reservations, and to borrowers that have none */
    size_t block_bytes; /* lent or spare */
    size_t arena_bytes;
    PoolBlock *spare[CLASS_COUNT];
    Shelf shelf; /* it takes up to a quarter of the limit, from room that nothing else is using */
} Budget;

typedef struct {
    size_t limit;
    size_t promised;
    size_t allocated;
} BudgetUse;

BudgetUse budget_use(Budget *budget);

/* The most that one request may have. An eighth is aside from that, besides the arenas'. */
static inline size_t budget_room(const Budget *budget)
{
    return atomic_load_explicit(&budget->limit, memory_order_relaxed) / 4 * 3;
}

static inline size_t budget_aside(const Budget *budget)
{
    return atomic_load_explicit(&budget->limit, memory_order_relaxed) / 8;
}

/* What to reserve for buffers of `bytes` in all, which are rounded up to their classes. */
static inline size_t budget_padded(size_t bytes)
{
    return bytes + bytes / CLASSES_PER_DOUBLING;
}

/* Each claim gives false, and changes nothing, when there is no room. */
bool budget_promise(Budget *budget, size_t bytes);
void budget_unpromise(Budget *budget, size_t bytes);
bool budget_claim_arena(Budget *budget, size_t bytes);
void budget_return_arena(Budget *budget, size_t bytes);

/* A block whose room has been promised. */
PoolBlock *budget_lend(Budget *budget, unsigned size_class, Error *err);
void budget_take_back(Budget *budget, PoolBlock *block);

/* Frees what no longer fits, after the shelf has grown or the limit has shrunk. */
void budget_settle(Budget *budget);

/* Frees the spare blocks. */
void budget_trim(Budget *budget);
