#include "engine/base/budget.h"

#include "engine/base/memory.h"

static size_t arena_share(const Budget *budget)
{
    return budget->limit / 8;
}

static size_t block_share(const Budget *budget)
{
    return budget_room(budget) + budget_aside(budget);
}

BudgetUse budget_use(Budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    const BudgetUse use = {.limit = budget->limit,
                           .promised = budget->promised,
                           .allocated =
                               budget->block_bytes + budget->arena_bytes + budget->shelf.bytes};
    pthread_mutex_unlock(&budget->lock);
    return use;
}

static bool claim(Budget *budget, size_t *count, size_t bytes, size_t most)
{
    pthread_mutex_lock(&budget->lock);
    const bool fits = bytes == 0 || *count + bytes <= most;
    if (fits)
        *count += bytes;
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

static void unclaim(Budget *budget, size_t *count, size_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    *count -= bytes;
    pthread_mutex_unlock(&budget->lock);
}

bool budget_promise(Budget *budget, size_t bytes)
{
    return claim(budget, &budget->promised, bytes, block_share(budget));
}

void budget_unpromise(Budget *budget, size_t bytes)
{
    unclaim(budget, &budget->promised, bytes);
}

bool budget_claim_arena(Budget *budget, size_t bytes)
{
    return claim(budget, &budget->arena_bytes, bytes, arena_share(budget));
}

void budget_return_arena(Budget *budget, size_t bytes)
{
    unclaim(budget, &budget->arena_bytes, bytes);
}

/* Frees spare blocks, largest first, until all blocks take at most `most` bytes. That can take
 * milliseconds, so it happens outside the lock. Gives the bytes that are left. */
static size_t shed(Budget *budget, size_t most)
{
    PoolBlock *unwanted = NULL;
    pthread_mutex_lock(&budget->lock);
    for (unsigned size_class = CLASS_COUNT; size_class-- > 0 && budget->block_bytes > most;) {
        while (budget->spare[size_class] && budget->block_bytes > most) {
            block_push(&unwanted, block_pop(&budget->spare[size_class]));
            budget->block_bytes -= block_size(size_class);
        }
    }
    const size_t left = budget->block_bytes;
    pthread_mutex_unlock(&budget->lock);
    for (PoolBlock *block; (block = block_pop(&unwanted));)
        mem_free_pages(block, block_size(block->size_class));
    return left;
}

void budget_settle(Budget *budget)
{
    const size_t share = block_share(budget);
    const size_t most_shelved = budget->limit / 4;
    const size_t blocks =
        shed(budget, share - size_min(budget->shelf.bytes, size_min(most_shelved, share)));
    shelf_shrink(&budget->shelf, size_min(most_shelved, share - size_min(blocks, share)));
}

PoolBlock *budget_lend(Budget *budget, unsigned size_class, Error *err)
{
    const size_t size = block_size(size_class);
    pthread_mutex_lock(&budget->lock);
    PoolBlock *block = block_pop(&budget->spare[size_class]);
    if (!block)
        budget->block_bytes += size;
    pthread_mutex_unlock(&budget->lock);
    if (block)
        return block;

    budget_settle(budget);
    block = mem_alloc_aligned(size, err);
    if (block)
        *block = (PoolBlock){.size_class = size_class, .is_lent = true};
    else
        unclaim(budget, &budget->block_bytes, size);
    return block;
}

void budget_take_back(Budget *budget, PoolBlock *block)
{
    pthread_mutex_lock(&budget->lock);
    block_push(&budget->spare[block->size_class], block);
    pthread_mutex_unlock(&budget->lock);
}

void budget_trim(Budget *budget)
{
    shed(budget, 0);
}
