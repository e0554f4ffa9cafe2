/* A hash table from byte strings to indices. It borrows its keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/arena.h"

typedef struct StringMapEntry StringMapEntry;

/* Starts as {0}. */
typedef struct {
    StringMapEntry *entries;
    size_t count;
    size_t capacity;
} StringMap;

/* Gives an empty map all the room that it may use, for `count` keys, in an arena. Do not free it.
 */
bool string_map_reserve_in(StringMap *map, size_t count, Arena *arena, Error *err);

/* Adds the key, or replaces its value. */
bool string_map_put(StringMap *map, const char *key, size_t size, int32_t value, Error *err);

/* The key's value, or -1. */
int32_t string_map_get(const StringMap *map, const char *key, size_t size);

void string_map_free(StringMap *map);
