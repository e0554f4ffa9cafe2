#include "engine/base/pool.h"

#include <stdalign.h>
#include <stdint.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum {
    SMALLEST_CLASS = 8
};

/* Holds 2^size_class bytes. */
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
    return bytes <= 1U << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - __builtin_clzll(bytes - 1);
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

    const unsigned size_class = class_for(bytes);
    const size_t capacity = (size_t)1 << size_class;
    PoolBlock *block = pool->spare[size_class];
    if (block)
        pool->spare[size_class] = block->next;
    else
        block = mem_alloc_aligned(sizeof *block + capacity, err);
    if (!block)
        return NULL;

    *block = (PoolBlock){.bytes = bytes, .size_class = size_class, .references = 1};
    ASAN_POISON_MEMORY_REGION(block->data, capacity);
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
    for (size_t i = 0; i < COUNT_OF(pool->spare); i++) {
        while (pool->spare[i]) {
            PoolBlock *next = pool->spare[i]->next;
            free(pool->spare[i]);
            pool->spare[i] = next;
        }
    }
}
