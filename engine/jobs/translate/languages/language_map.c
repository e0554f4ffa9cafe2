#include "engine/jobs/translate/languages/language_map.h"

#include <stdlib.h>
#include <string.h>

typedef void DirectionVisitor(LanguageMap *map, const Direction *direction);

static void visit_directions(Translators translators, DirectionVisitor *visit, LanguageMap *map)
{
    for (size_t model = 0; model < translators.count; model++) {
        const Directions *directions = translators.items[model].directions;
        for (size_t i = 0; i < directions->count; i++) {
            const Direction *direction = &directions->items[i];
            if (direction->sources.count > 0 && direction->targets.count > 0)
                visit(map, direction);
        }
    }
}

static void count_languages(LanguageMap *map, const Direction *direction)
{
    map->count += direction->sources.count + direction->targets.count;
}

static void add_languages(LanguageMap *map, const Direction *direction)
{
    for (size_t i = 0; i < direction->sources.count; i++)
        map->languages[map->count++] = direction->sources.items[i].listed;
    for (size_t i = 0; i < direction->targets.count; i++)
        map->languages[map->count++] = direction->targets.items[i].listed;
}

static int compare_codes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(LanguageCode));
}

static void keep_distinct(LanguageMap *map)
{
    qsort(map->languages, map->count, sizeof *map->languages, compare_codes);
    size_t kept = 0;
    for (size_t i = 0; i < map->count; i++) {
        if (kept == 0 || compare_codes(&map->languages[i], &map->languages[kept - 1]) != 0)
            map->languages[kept++] = map->languages[i];
    }
    map->count = kept;
}

static size_t index_of(const LanguageMap *map, const ModelLanguage *language)
{
    const LanguageCode *found =
        bsearch(&language->listed, map->languages, map->count, sizeof *found, compare_codes);
    return (size_t)(found - map->languages);
}

static void join(LanguageMap *map, size_t source, size_t target)
{
    map->leads[source * map->count + target] = source != target;
}

static void join_directly(LanguageMap *map, const Direction *direction)
{
    for (size_t from = 0; from < direction->sources.count; from++) {
        const size_t source = index_of(map, &direction->sources.items[from]);
        for (size_t to = 0; to < direction->targets.count; to++)
            join(map, source, index_of(map, &direction->targets.items[to]));
    }
}

/* Through English of any region. */
static void join_through_pivot(LanguageMap *map)
{
    size_t first = 0;
    while (first < map->count && strcmp(map->languages[first].language, PIVOT_LANGUAGE) != 0)
        first++;
    size_t end = first;
    while (end < map->count && strcmp(map->languages[end].language, PIVOT_LANGUAGE) == 0)
        end++;
    for (size_t source = 0; source < map->count; source++) {
        bool reaches = false;
        for (size_t pivot = first; pivot < end; pivot++)
            reaches |= language_map_leads(map, source, pivot);
        for (size_t pivot = first; reaches && pivot < end; pivot++) {
            for (size_t target = 0; target < map->count; target++) {
                if (language_map_leads(map, pivot, target))
                    join(map, source, target);
            }
        }
    }
}

bool language_map_build(Translators translators, Arena *arena, LanguageMap *out, Error *err)
{
    *out = (LanguageMap){0};
    visit_directions(translators, count_languages, out);
    *out = (LanguageMap){.languages = arena_alloc(arena, out->count, sizeof(LanguageCode), err)};
    if (!out->languages)
        return false;
    visit_directions(translators, add_languages, out);
    keep_distinct(out);
    out->leads = arena_alloc(arena, out->count * out->count, sizeof *out->leads, err);
    if (!out->leads)
        return false;
    visit_directions(translators, join_directly, out);
    join_through_pivot(out);
    return true;
}

bool language_map_is_source(const LanguageMap *map, size_t language)
{
    return memchr(map->leads + language * map->count, true, map->count) != NULL;
}

bool language_map_is_target(const LanguageMap *map, size_t language)
{
    for (size_t source = 0; source < map->count; source++) {
        if (language_map_leads(map, source, language))
            return true;
    }
    return false;
}
