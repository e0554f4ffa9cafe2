#include "engine/base/pool.h"

#include <stdint.h>
#include <string.h>

#include "engine/base/asan.h"

static PoolBlock *block_of(const void *buffer)
{
    return (PoolBlock *)((const unsigned char *)buffer - offsetof(PoolBlock, data));
}

size_t pool_limit(const Pool *pool)
{
    if (pool->budget && !pool->is_reserved)
        return budget_room(pool->budget);
    return pool->limit ? pool->limit : SIZE_MAX / 4;
}

size_t pool_footprint(size_t bytes)
{
    return block_size(block_class(bytes));
}

static void *refuse_for_now(Error *err)
{
    error_format(err, ERR_BUSY,
                 "other requests fill the memory budget (--memory-budget); try again soon");
    return NULL;
}

static void *refuse(const Pool *pool, size_t bytes, Error *err)
{
    if (pool->serves_several && bytes <= pool_limit(pool))
        return refuse_for_now(err);
    error_format(err, ERR_INVALID,
                 "%zu more bytes are needed, past the memory limit of %zu%s; send a smaller input",
                 bytes, pool_limit(pool), pool->budget ? " for one request (--memory-budget)" : "");
    return NULL;
}

static void repay(Pool *pool, size_t size)
{
    if (pool->is_reserved)
        return;
    pool->borrowed -= size;
    budget_unpromise(pool->budget, size);
}

static PoolBlock *borrow(Pool *pool, unsigned size_class, Error *err)
{
    const size_t size = block_size(size_class);
    if (!pool->is_reserved) {
        const bool had_company = pool->budget->serves_several;
        if (pool->borrowed + size > pool_limit(pool))
            return refuse(pool, size, err);
        if (!budget_promise(pool->budget, size))
            return had_company || pool->budget->serves_several ? refuse_for_now(err)
                                                               : refuse(pool, size, err);
        pool->borrowed += size;
    }
    PoolBlock *block = budget_lend(pool->budget, size_class, err);
    if (!block)
        repay(pool, size);
    return block;
}

/* A spare block of up to twice the size, or else a new one. */
static PoolBlock *find_block(Pool *pool, unsigned least_class, Error *err)
{
    for (unsigned i = least_class; i <= least_class + CLASSES_PER_DOUBLING; i++) {
        if (pool->spare[i])
            return block_pop(&pool->spare[i]);
    }
    const size_t size = block_size(least_class);
    if (pool->budget && !budget_claim_arena(pool->budget, size))
        return borrow(pool, least_class, err);
    PoolBlock *block = arena_alloc_aligned(&pool->arena, size, err);
    if (block)
        *block = (PoolBlock){.size_class = least_class};
    else if (pool->budget)
        budget_return_arena(pool->budget, size);
    return block;
}

void *pool_take(Pool *pool, size_t bytes, Error *err)
{
    const size_t limit = pool_limit(pool);
    if (bytes > limit - size_min(pool->in_use, limit))
        return refuse(pool, bytes, err);

    PoolBlock *block = find_block(pool, block_class(bytes), err);
    if (!block)
        return NULL;
    block->bytes = bytes;
    block->references = 1;
    ASAN_POISON_MEMORY_REGION(block->data, block_capacity(block->size_class));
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
    if (block->is_lent) {
        const size_t size = block_size(block->size_class);
        budget_take_back(pool->budget, block);
        repay(pool, size);
    } else {
        block_push(&pool->spare[block->size_class], block);
    }
}

void pool_trim(Pool *pool)
{
    if (pool->budget)
        budget_return_arena(pool->budget, pool->arena.bytes);
    arena_free(&pool->arena);
    memset(pool->spare, 0, sizeof pool->spare);
}
