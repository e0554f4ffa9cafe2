/* Memory that is released all at once. Small weights share huge pages here. Not thread-safe. */
#pragma once

#include <stddef.h>

#include "engine/base/error.h"

typedef struct ArenaChunk ArenaChunk;

/* Starts as {0}. */
typedef struct {
    ArenaChunk *chunks;
    size_t bytes; /* handed out so far */
} Arena;

/* `count` zeroed elements. */
void *arena_alloc(Arena *arena, size_t count, size_t size, Error *err);

/* Uninitialised bytes, aligned to a cache line. */
void *arena_alloc_aligned(Arena *arena, size_t bytes, Error *err);

/* A copy of `size` bytes with a NUL after them. */
void *arena_copy(Arena *arena, const void *data, size_t size, Error *err);

void arena_free(Arena *arena);
