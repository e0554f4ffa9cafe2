#include "engine/ops/attention/kv_cache.h"

#include <string.h>

#include "engine/base/memory.h"

/* Slots come in blocks of [layers, heads, BLOCK_SLOTS, key and value]. */
enum {
    BLOCK_SLOTS = 16
};

struct KvSlot {
    float *data;
    KvSlot *previous; /* on its path, or in the list of spare slots */
    size_t references;
};

size_t kv_vector_room(const KvShape *shape)
{
    return divide_up(shape->head_size * dtype_size(shape->dtype), sizeof(float));
}

static size_t slot_floats(const KvShape *shape)
{
    return 2 * kv_vector_room(shape);
}

size_t kv_slot_offset(const KvShape *shape, size_t layer, size_t head)
{
    return (layer * shape->heads + head) * BLOCK_SLOTS * slot_floats(shape);
}

static size_t block_bytes(const KvShape *shape)
{
    return kv_slot_offset(shape, shape->layers, 0) * sizeof(float);
}

static size_t most_slots(const KvCapacity *capacity)
{
    return round_up(capacity->beams * capacity->steps, BLOCK_SLOTS);
}

static KvHead describe_head(const KvShape *shape, size_t tokens)
{
    return (KvHead){packed_describe(shape->dtype, shape->head_size, tokens, shape->panel_width),
                    packed_describe(shape->dtype, tokens, shape->head_size, shape->panel_width)};
}

size_t kv_head_bytes(const KvShape *shape, size_t tokens)
{
    const KvHead head = describe_head(shape, tokens);
    return round_up(packed_bytes(&head.keys) + packed_bytes(&head.values), CACHE_LINE);
}

KvHead kv_head_in(const KvShape *shape, size_t tokens, void *memory)
{
    KvHead head = describe_head(shape, tokens);
    head.keys.data = memory;
    head.values.data = (char *)memory + packed_bytes(&head.keys);
    return head;
}

KvHead kv_cache_head(const KvCache *cache, size_t layer, size_t head)
{
    const KvShape *shape = &cache->shape;
    const size_t tokens = cache->capacity.shared_tokens;
    const size_t offset = (layer * shape->heads + head) * kv_head_bytes(shape, tokens);
    return kv_head_in(shape, tokens, (char *)cache->shared + offset);
}

static size_t shared_bytes(const KvShape *shape, const KvCapacity *capacity)
{
    return shape->layers * shape->heads * kv_head_bytes(shape, capacity->shared_tokens);
}

size_t kv_cache_bytes(const KvShape *shape, const KvCapacity *capacity)
{
    const size_t slots = most_slots(capacity);
    return pool_footprint(shared_bytes(shape, capacity)) +
           slots / BLOCK_SLOTS * pool_footprint(block_bytes(shape)) +
           pool_footprint(slots * sizeof(KvSlot)) + 2 * pool_footprint(slots * sizeof(float *));
}

bool kv_cache_open(KvCache *cache, const KvShape *shape, const KvCapacity *capacity, Pool *pool,
                   Error *err)
{
    const size_t slots = most_slots(capacity);
    *cache = (KvCache){.shape = *shape, .capacity = *capacity, .pool = pool};
    cache->slots = pool_take(pool, slots * sizeof *cache->slots, err);
    cache->paths = pool_take(pool, slots * sizeof *cache->paths, err);
    cache->next_paths = pool_take(pool, slots * sizeof *cache->paths, err);
    cache->ends = mem_alloc(capacity->beams, sizeof *cache->ends, err);
    cache->next_ends = mem_alloc(capacity->beams, sizeof *cache->ends, err);
    return cache->slots && cache->paths && cache->next_paths && cache->ends && cache->next_ends;
}

bool kv_cache_take_shared(KvCache *cache, Error *err)
{
    if (!cache->shared)
        cache->shared = pool_take(cache->pool, shared_bytes(&cache->shape, &cache->capacity), err);
    return cache->shared != NULL;
}

void kv_cache_close(KvCache *cache)
{
    for (size_t i = 0; i < cache->slot_count; i += BLOCK_SLOTS)
        pool_give(cache->pool, cache->slots[i].data);
    pool_give(cache->pool, cache->shared);
    pool_give(cache->pool, cache->slots);
    pool_give(cache->pool, cache->paths);
    pool_give(cache->pool, cache->next_paths);
    free(cache->ends);
    free(cache->next_ends);
}

static bool add_block(KvCache *cache, Error *err)
{
    float *block = pool_take(cache->pool, block_bytes(&cache->shape), err);
    if (!block)
        return false;
    for (size_t i = BLOCK_SLOTS; i-- > 0;) {
        KvSlot *slot = &cache->slots[cache->slot_count + i];
        *slot = (KvSlot){.data = block + i * slot_floats(&cache->shape), .previous = cache->spare};
        cache->spare = slot;
    }
    cache->slot_count += BLOCK_SLOTS;
    return true;
}

bool kv_cache_extend(KvCache *cache, size_t beams, Error *err)
{
    cache->beams = beams;
    for (size_t beam = 0; beam < cache->beams; beam++) {
        if (!cache->spare && !add_block(cache, err))
            return false;
        KvSlot *slot = cache->spare;
        cache->spare = slot->previous;
        slot->previous = cache->ends[beam]; /* takes over the beam's reference */
        slot->references = 1;
        cache->ends[beam] = slot;
        cache->paths[beam * cache->capacity.steps + cache->length] = slot->data;
    }
    cache->length++;
    return true;
}

static void release_path(KvCache *cache, KvSlot *slot)
{
    while (slot && --slot->references == 0) {
        KvSlot *previous = slot->previous;
        slot->previous = cache->spare;
        cache->spare = slot;
        slot = previous;
    }
}

void kv_cache_reorder(KvCache *cache, const uint32_t *parents, size_t count)
{
    const size_t stride = cache->capacity.steps;
    float **paths = cache->next_paths;
    KvSlot **ends = cache->next_ends;
    for (size_t beam = 0; beam < count; beam++) {
        memcpy(paths + beam * stride, cache->paths + parents[beam] * stride,
               cache->length * sizeof *paths);
        ends[beam] = cache->ends[parents[beam]];
        ends[beam]->references++;
    }
    for (size_t beam = 0; beam < cache->beams; beam++)
        release_path(cache, cache->ends[beam]);

    cache->next_paths = cache->paths;
    cache->next_ends = cache->ends;
    cache->paths = paths;
    cache->ends = ends;
    cache->beams = count;
}

void kv_cache_clear_paths(KvCache *cache)
{
    kv_cache_reorder(cache, NULL, 0);
    memset(cache->ends, 0, cache->capacity.beams * sizeof *cache->ends);
    cache->length = 0;
}

void kv_cache_prefetch(const KvCache *cache, size_t layer, size_t head)
{
    const size_t offset = kv_slot_offset(&cache->shape, layer, head);
    const size_t floats = BLOCK_SLOTS * slot_floats(&cache->shape);
    for (size_t i = 0; i < cache->slot_count; i += BLOCK_SLOTS) {
        for (size_t at = 0; at < floats; at += CACHE_LINE / sizeof(float))
            __builtin_prefetch(cache->slots[i].data + offset + at, 0, 2);
    }
}

size_t kv_span_bytes(const KvShape *shape)
{
    const size_t per_token = shape->head_size + round_up(shape->head_size, shape->panel_width);
    return shape->layers * shape->heads * KV_SPAN_TOKENS * per_token * dtype_size(shape->dtype);
}

/* Moves `count` pieces, which lie `stride` bytes apart in the cache and side by side in the span.
 * Gives the rest of the span. */
static char *move_pieces(char *cached, size_t stride, size_t size, size_t count, char *span,
                         bool saves)
{
    if (stride == size) {
        size *= count;
        count = 1;
    }
    for (size_t i = 0; i < count; i++, cached += stride, span += size)
        memcpy(saves ? span : cached, saves ? cached : span, size);
    return span;
}

static void move_span(const KvCache *cache, size_t first, char *span, bool saves)
{
    const KvShape *shape = &cache->shape;
    const size_t element = dtype_size(shape->dtype);
    const size_t width = shape->panel_width;
    const size_t step = size_min(width, KV_SPAN_TOKENS);
    const size_t value_bytes = KV_SPAN_TOKENS * width * element;
    for (size_t i = 0; i < shape->layers * shape->heads; i++) {
        const KvHead head = kv_cache_head(cache, i / shape->heads, i % shape->heads);
        for (size_t token = first; token < first + KV_SPAN_TOKENS; token += step) {
            char *keys = (char *)packed_panel(&head.keys, token / width) + token % width * element;
            span =
                move_pieces(keys, width * element, step * element, shape->head_size, span, saves);
        }
        char *values = (char *)head.values.data + first * width * element;
        span = move_pieces(values, head.values.panel_bytes, value_bytes,
                           packed_panels(&head.values), span, saves);
    }
}

void kv_span_save(const KvCache *cache, size_t first, void *span)
{
    move_span(cache, first, span, true);
}

void kv_span_restore(const KvCache *cache, size_t first, void *span)
{
    move_span(cache, first, span, false);
}
