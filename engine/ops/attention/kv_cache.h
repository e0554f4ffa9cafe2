/* One request's cached keys and values.
 *
 * The shared part holds those of its input, once, packed for matrix multiplication. Those of
 * generated tokens lie in slots, and each beam has a path of pointers to its slots. Reordering
 * beams copies pointers only, and a slot that no beam leads through is used again. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/pool.h"
#include "engine/kernels/packed.h"

typedef struct {
    size_t layers;
    size_t heads;
    size_t head_size;
    size_t panel_width;
    DType dtype; /* F32 or F16 */
} KvShape;

typedef struct {
    size_t shared_tokens;
    size_t beams;
    size_t steps;
} KvCapacity;

typedef struct KvSlot KvSlot;

typedef struct {
    KvShape shape;
    KvCapacity capacity;
    Pool *pool;
    float *shared;

    size_t beams;
    size_t length; /* of every path */
    float **paths; /* [beams, capacity.steps] */
    KvSlot **ends; /* each beam's latest slot */
    float **next_paths;
    KvSlot **next_ends;

    KvSlot *slots;
    size_t slot_count;
    KvSlot *spare;
} KvCache;

/* One head's shared keys and values. */
typedef struct {
    Packed keys;
    Packed values;
} KvHead;

/* The most memory that a cache can come to hold. */
size_t kv_cache_bytes(const KvShape *shape, const KvCapacity *capacity);

/* Close the cache even if this fails. */
bool kv_cache_open(KvCache *cache, const KvShape *shape, const KvCapacity *capacity, Pool *pool,
                   Error *err);
void kv_cache_close(KvCache *cache);

/* Call it before the shared part is used, and as late as that allows: a request that has waited
 * then gets the pages of one that has ended. */
bool kv_cache_take_shared(KvCache *cache, Error *err);

/* Adds a slot to the end of each path. After the first call, only reordering changes `beams`. */
bool kv_cache_extend(KvCache *cache, size_t beams, Error *err);

/* Makes beam i continue what was beam parents[i]. */
void kv_cache_reorder(KvCache *cache, const uint32_t *parents, size_t count);

/* Empties the paths, and leaves the shared part. */
void kv_cache_clear_paths(KvCache *cache);

/* The room, in floats, of one head's key or value in a slot. */
size_t kv_vector_room(const KvShape *shape);

/* From a slot's pointer to one head's key, in floats. Its value follows. */
size_t kv_slot_offset(const KvShape *shape, size_t layer, size_t head);

/* Starts to read one head of every slot, since paths visit them in no order that a CPU foresees. */
void kv_cache_prefetch(const KvCache *cache, size_t layer, size_t head);

/* A head for `tokens` tokens, in kv_head_bytes of memory. */
size_t kv_head_bytes(const KvShape *shape, size_t tokens);
KvHead kv_head_in(const KvShape *shape, size_t tokens, void *memory);

KvHead kv_cache_head(const KvCache *cache, size_t layer, size_t head);

/* A copy of the shared keys and values of KV_SPAN_TOKENS tokens, which suits any cache of its
 * shape. `first` is a multiple of that number. */
enum {
    KV_SPAN_TOKENS = 16
};

size_t kv_span_bytes(const KvShape *shape);
void kv_span_save(const KvCache *cache, size_t first, void *span);
void kv_span_restore(const KvCache *cache, size_t first, void *span);
