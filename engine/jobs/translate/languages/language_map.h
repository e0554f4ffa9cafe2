/* Which languages lead to which, among some models: directly, or through English. */
#pragma once

#include "engine/jobs/translate/languages/directions.h"
#include "engine/runtime/registry.h"

#define PIVOT_LANGUAGE "en"

/* Ready models, the preferred first. They are borrowed. */
typedef struct {
    const ServedModel *items;
    size_t count;
} Translators;

typedef struct {
    LanguageCode *languages; /* in the order of their labels */
    size_t count;
    bool *leads; /* a row for each source */
} LanguageMap;

/* The arena holds the result. */
bool language_map_build(Translators translators, Arena *arena, LanguageMap *out, Error *err);

static inline bool language_map_leads(const LanguageMap *map, size_t source, size_t target)
{
    return map->leads[source * map->count + target];
}

bool language_map_is_source(const LanguageMap *map, size_t language);
bool language_map_is_target(const LanguageMap *map, size_t language);
