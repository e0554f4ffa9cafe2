/* Inside base: the blocks that pools hand out, and that a budget keeps between uses. */
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/sizes.h"

/* Capacities come in classes, four to each doubling. */
enum {
    CLASSES_PER_DOUBLING = 4,
    CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
    LEAST_CAPACITY = 256,
};

typedef struct PoolBlock {
    struct PoolBlock *next; /* while it is spare */
    size_t bytes;
    unsigned size_class;
    unsigned references;
    bool is_lent; /* by a budget; else it lies in its pool's arena */
    alignas(CACHE_LINE) unsigned char data[];
} PoolBlock;

static inline unsigned block_class(size_t bytes)
{
    const size_t last = size_max(bytes, LEAST_CAPACITY) - 1;
    const unsigned shift = 61 - __builtin_clzll(last); /* leaves its top three bits */
    return shift * CLASSES_PER_DOUBLING + (unsigned)(last >> shift) - 3;
}

static inline size_t block_capacity(unsigned size_class)
{
    return (size_t)(CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING)
           << size_class / CLASSES_PER_DOUBLING;
}

static inline size_t block_size(unsigned size_class)
{
    return sizeof(PoolBlock) + block_capacity(size_class);
}

static inline void block_push(PoolBlock **list, PoolBlock *block)
{
    block->next = *list;
    *list = block;
}

/* NULL when the list is empty. */
static inline PoolBlock *block_pop(PoolBlock **list)
{
    PoolBlock *block = *list;
    if (block)
        *list = block->next;
    return block;
}
