#include "engine/base/string_map.h"

#include <string.h>

#include "engine/base/memory.h"

struct StringMapEntry {
    const char *key; /* NULL in an empty entry */
    size_t size;
    uint32_t hash;
    int32_t value;
};

/* FNV-1a. */
static uint32_t hash_of(const char *key, size_t size)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)key[i]) * 16777619U;
    return hash;
}

/* The entry that holds the key, or the empty one where it belongs. */
static StringMapEntry *locate(const StringMap *map, const char *key, size_t size, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        StringMapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static bool grow(StringMap *map, Error *err)
{
    StringMap grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.entries = mem_alloc(grown.capacity, sizeof *grown.entries, err);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const StringMapEntry *entry = &map->entries[i];
        if (entry->key)
            *locate(&grown, entry->key, entry->size, entry->hash) = *entry;
    }
    free(map->entries);
    *map = grown;
    return true;
}

bool string_map_reserve_in(StringMap *map, size_t count, Arena *arena, Error *err)
{
    *map = (StringMap){.capacity = 2};
    while (map->capacity < 2 * (count + 1))
        map->capacity *= 2;
    map->entries = arena_alloc(arena, map->capacity, sizeof *map->entries, err);
    return map->entries != NULL;
}

bool string_map_put(StringMap *map, const char *key, size_t size, int32_t value, Error *err)
{
    if (2 * (map->count + 1) > map->capacity && !grow(map, err))
        return false;
    const uint32_t hash = hash_of(key, size);
    StringMapEntry *entry = locate(map, key, size, hash);
    map->count += !entry->key;
    *entry = (StringMapEntry){.key = key, .size = size, .hash = hash, .value = value};
    return true;
}

int32_t string_map_get(const StringMap *map, const char *key, size_t size)
{
    if (map->count == 0)
        return -1;
    const StringMapEntry *entry = locate(map, key, size, hash_of(key, size));
    return entry->key ? entry->value : -1;
}

void string_map_free(StringMap *map)
{
    free(map->entries);
    *map = (StringMap){0};
}
