/* A hash table from byte strings to indices. It borrows its keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

typedef struct StringMapEntry StringMapEntry;

/* Starts as {0}. */
typedef struct {
    StringMapEntry *entries;
    size_t count;
    size_t capacity;
} StringMap;

/* Adds the key, or replaces its value. */
bool string_map_put(StringMap *map, const char *key, size_t size, int32_t value, Error *err);

/* The key's value, or -1. */
int32_t string_map_get(const StringMap *map, const char *key, size_t size);

void string_map_free(StringMap *map);
