#include "engine/base/pool.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "engine/base/poison.h"
#include "engine/base/sizes.h"

/* Capacities come in classes, four to each doubling. */
enum {
    CLASSES_PER_DOUBLING = 4,
    LEAST_CAPACITY = 256,
};

struct PoolBlock {
    PoolBlock *next;
    size_t bytes;
    unsigned size_class;
    unsigned references;
    alignas(CACHE_LINE) unsigned char data[];
};

static PoolBlock *block_of(const void *buffer)
{
    return (PoolBlock *)((const unsigned char *)buffer - offsetof(PoolBlock, data));
}

static unsigned class_for(size_t bytes)
{
    const size_t last = size_max(bytes, LEAST_CAPACITY) - 1;
    const unsigned shift = 61 - __builtin_clzll(last); /* leaves its top three bits */
    return shift * CLASSES_PER_DOUBLING + (unsigned)(last >> shift) - 3;
}

static size_t capacity_of(unsigned size_class)
{
    return (size_t)(CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING)
           << size_class / CLASSES_PER_DOUBLING;
}

/* A spare block of up to twice the size, or else a new one. */
static PoolBlock *find_block(Pool *pool, unsigned least_class, Error *err)
{
    for (unsigned i = least_class; i <= least_class + CLASSES_PER_DOUBLING; i++) {
        PoolBlock *block = pool->spare[i];
        if (block) {
            pool->spare[i] = block->next;
            return block;
        }
    }
    PoolBlock *block =
        arena_alloc_aligned(&pool->arena, sizeof *block + capacity_of(least_class), err);
    if (block)
        block->size_class = least_class;
    return block;
}

void *pool_take(Pool *pool, size_t bytes, Error *err)
{
    const size_t limit = pool->limit ? pool->limit : SIZE_MAX / 4;
    if (bytes > limit - pool->in_use) {
        error_format(
            err, ERR_INVALID,
            "%zu more bytes are needed, past the memory limit of %zu; send a smaller input", bytes,
            limit);
        return NULL;
    }

    PoolBlock *block = find_block(pool, class_for(bytes), err);
    if (!block)
        return NULL;
    block->bytes = bytes;
    block->references = 1;
    ASAN_POISON_MEMORY_REGION(block->data, capacity_of(block->size_class));
    ASAN_UNPOISON_MEMORY_REGION(block->data, bytes);
    pool->in_use += bytes;
    return block->data;
}

void pool_retain(void *buffer)
{
    block_of(buffer)->references++;
}

bool pool_is_shared(const void *buffer)
{
    return block_of(buffer)->references > 1;
}

void pool_give(Pool *pool, void *buffer)
{
    if (!buffer)
        return;
    PoolBlock *block = block_of(buffer);
    if (--block->references > 0)
        return;
    ASAN_POISON_MEMORY_REGION(block->data, block->bytes);
    pool->in_use -= block->bytes;
    block->next = pool->spare[block->size_class];
    pool->spare[block->size_class] = block;
}

void pool_trim(Pool *pool)
{
    arena_free(&pool->arena);
    memset(pool->spare, 0, sizeof pool->spare);
}
