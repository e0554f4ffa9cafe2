#include "engine/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "engine/base/asan.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    SMALLEST_CHUNK = 4096,
    LARGEST_SHARED_CHUNK = 64 * MEBIBYTE,
};

struct ArenaChunk {
    ArenaChunk *next;
    size_t used;
    size_t capacity;
    alignas(CACHE_LINE) unsigned char data[];
};

static ArenaChunk *add_chunk(Arena *arena, size_t bytes, Error *err)
{
    const size_t usual = size_min(size_max(arena->bytes, SMALLEST_CHUNK), LARGEST_SHARED_CHUNK);
    const size_t capacity = size_max(bytes, usual);
    ArenaChunk *chunk = mem_alloc_aligned(sizeof *chunk + capacity, err);
    if (!chunk)
        return NULL;

    /* An allocation that fills its own chunk leaves the current one in front. */
    ArenaChunk **link = arena->chunks && bytes >= usual ? &arena->chunks->next : &arena->chunks;
    *chunk = (ArenaChunk){.next = *link, .capacity = capacity};
    *link = chunk;
    ASAN_POISON_MEMORY_REGION(chunk->data, capacity);
    return chunk;
}

static void *take(Arena *arena, size_t bytes, size_t alignment, Error *err)
{
    if (bytes > PTRDIFF_MAX)
        return mem_exhausted(bytes, err);
    ArenaChunk *chunk = arena->chunks;
    if (!chunk || round_up(chunk->used, alignment) + bytes > chunk->capacity)
        chunk = add_chunk(arena, bytes, err);
    if (!chunk)
        return NULL;
    const size_t start = round_up(chunk->used, alignment);
    chunk->used = start + bytes;
    arena->bytes += bytes;
    ASAN_UNPOISON_MEMORY_REGION(chunk->data + start, bytes);
    return chunk->data + start;
}

void *arena_alloc(Arena *arena, size_t count, size_t size, Error *err)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return mem_exhausted(SIZE_MAX, err);
    void *memory = take(arena, bytes, alignof(max_align_t), err);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_alloc_aligned(Arena *arena, size_t bytes, Error *err)
{
    return take(arena, bytes, CACHE_LINE, err);
}

void *arena_copy(Arena *arena, const void *data, size_t size, Error *err)
{
    char *copy = take(arena, size + 1, alignof(max_align_t), err);
    if (!copy)
        return NULL;
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void arena_free(Arena *arena)
{
    while (arena->chunks) {
        ArenaChunk *next = arena->chunks->next;
        mem_free(arena->chunks);
        arena->chunks = next;
    }
    arena->bytes = 0;
}
