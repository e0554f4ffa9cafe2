#include "engine/jobs/translate/languages/itinerary.h"

#include <string.h>
#include <strings.h>

/* The first model that fits best. */
static bool find_stretch(Translators translators, const LanguageCode *source,
                         const LanguageCode *target, Stretch *out)
{
    unsigned best_fit = 0;
    for (size_t model = 0; model < translators.count; model++) {
        const ServedModel *served = &translators.items[model];
        for (size_t i = 0; i < served->directions->count; i++) {
            const Direction *direction = &served->directions->items[i];
            unsigned fit = 0;
            const Stretch stretch = {served,
                                     model_languages_find(&direction->sources, source, &fit),
                                     model_languages_find(&direction->targets, target, &fit)};
            if (stretch.source && stretch.target && stretch.source != stretch.target &&
                fit > best_fit) {
                *out = stretch;
                best_fit = fit;
            }
        }
    }
    return best_fit > 0;
}

static bool find_stretches(Translators translators, const LanguageCode *target, Itinerary *out)
{
    static const LanguageCode pivot = {.language = PIVOT_LANGUAGE};
    const LanguageCode *source = &out->source;
    if (find_stretch(translators, source, target, out->stretches))
        out->count = 1;
    else if (!language_code_fit(source, target) &&
             find_stretch(translators, source, &pivot, &out->stretches[0]) &&
             find_stretch(translators, &pivot, target, &out->stretches[1]))
        out->count = 2;
    return out->count > 0;
}

static bool is_served(const LanguageMap *map, const LanguageCode *asked)
{
    for (size_t i = 0; i < map->count; i++) {
        if (language_code_fit(asked, &map->languages[i]))
            return true;
    }
    return false;
}

static void list_language(Buffer *list, const LanguageCode *code)
{
    buffer_printf(list, "%s%s", list->size > 0 ? ", " : "", language_code_label(code).text);
}

/* Lists the languages that lead to the target, and gives their number and the last. */
static size_t list_sources(const LanguageMap *map, const LanguageCode *target, Buffer *list,
                           LanguageCode *last)
{
    size_t count = 0;
    for (size_t from = 0; from < map->count; from++) {
        bool leads = false;
        for (size_t to = 0; !leads && to < map->count; to++)
            leads =
                language_map_leads(map, from, to) && language_code_fit(target, &map->languages[to]);
        if (!leads)
            continue;
        *last = map->languages[from];
        list_language(list, last);
        count++;
    }
    return count;
}

static bool refuse_target(const LanguageMap *map, const char *target, Error *err)
{
    Buffer list = {0};
    for (size_t i = 0; i < map->count; i++) {
        if (language_map_is_target(map, i))
            list_language(&list, &map->languages[i]);
    }
    if (map->count == 0)
        error_format(err, ERR_INVALID,
                     "no model here names languages to translate; give one 'languages' in the "
                     "configuration file, or use one such as google-t5/t5-small");
    else if (!target)
        error_format(err, ERR_INVALID, "name the target language; the choices are %s",
                     buffer_text(&list));
    else
        error_format(err, ERR_INVALID, "cannot translate to '%.40s'; the targets are %s", target,
                     buffer_text(&list));
    buffer_free(&list);
    return false;
}

/* For all but a plain request for a pair that is served. */
static bool consult_map(Translators translators, const LanguageMap *map, const char *source,
                        const char *target, Itinerary *out, Error *err)
{
    LanguageCode goal;
    if (!target || !language_code_parse(target, &goal))
        return refuse_target(map, target, err);
    if (source && language_code_fit(&out->source, &goal) && is_served(map, &goal))
        return true;
    Buffer list = {0};
    const size_t count = list_sources(map, &goal, &list, &out->source);
    const bool ok = !source && count == 1 && find_stretches(translators, &goal, out);
    if (count == 0)
        refuse_target(map, target, err);
    else if (source)
        error_format(err, ERR_INVALID,
                     "cannot translate from '%.40s' to '%.40s'; the sources for it are %s", source,
                     target, buffer_text(&list));
    else if (!ok)
        error_format(err, ERR_INVALID,
                     "name the source language, as it is not detected; those for '%.40s' are %s",
                     target, buffer_text(&list));
    buffer_free(&list);
    return ok;
}

bool itinerary_plan(Translators translators, const char *source, const char *target, Itinerary *out,
                    Error *err)
{
    source = source && strcasecmp(source, "auto") != 0 ? source : NULL;
    *out = (Itinerary){.is_source_inferred = !source};
    LanguageCode goal;
    if (source && !language_code_parse(source, &out->source))
        out->source = (LanguageCode){0};
    if (source && target && language_code_parse(target, &goal) &&
        find_stretches(translators, &goal, out))
        return true;
    Arena arena = {0};
    LanguageMap map;
    const bool ok = language_map_build(translators, &arena, &map, err) &&
                    consult_map(translators, &map, source, target, out, err);
    arena_free(&arena);
    return ok;
}

static bool add_text(cJSON *object, const char *key, const char *text)
{
    return !text || cJSON_AddStringToObject(object, key, text);
}

Job *itinerary_create_job(const Itinerary *itinerary, TranslationRequest request, Error *err)
{
    cJSON *directions[MAX_LEGS] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < itinerary->count; i++) {
        const Stretch *stretch = &itinerary->stretches[i];
        cJSON *direction = directions[i] = cJSON_CreateObject();
        ok = direction && add_text(direction, "prefix", stretch->target->prefix) &&
             add_text(direction, "source_lang", stretch->source->own_code) &&
             add_text(direction, "target_lang", stretch->target->own_code);
        request.legs[i] =
            (TranslationLeg){stretch->served->model, stretch->served->parameters, direction};
        request.language = stretch->target->code.language;
    }
    request.leg_count = itinerary->count;
    if (!ok)
        error_format(err, ERR_NO_MEMORY, "out of memory");
    Job *job = ok ? translation_create(&request, err) : NULL;
    for (size_t i = 0; i < MAX_LEGS; i++)
        cJSON_Delete(directions[i]);
    return job;
}
