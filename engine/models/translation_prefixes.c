#include "engine/models/translation_prefixes.h"

#include "engine/text/span.h"

/* Gives false for a task of another kind. */
static bool find_languages(const cJSON *task, Span *source, Span *target)
{
    const Span lead = span_of("translation_"), between = span_of("_to_");
    const Span name = span_of(task->string ? task->string : "");
    if (!span_starts_with(name, lead))
        return false;
    const size_t middle = span_find(name, lead.size, between);
    if (middle == lead.size || middle + between.size >= name.size)
        return false;
    *source = span_slice(name, lead.size, middle);
    *target = span_from(name, middle + between.size);
    return true;
}

bool translation_prefixes_read(const cJSON *config, Arena *arena, TranslationPrefixes *out,
                               Error *err)
{
    const cJSON *tasks = json_get(config, "task_specific_params");
    const size_t most = (size_t)cJSON_GetArraySize(tasks);
    TranslationPrefix *items = arena_alloc(arena, most, sizeof *items, err);
    if (!items)
        return false;
    *out = (TranslationPrefixes){.items = items};
    const cJSON *task;
    cJSON_ArrayForEach (task, tasks) {
        const char *text = cJSON_GetStringValue(json_get(task, "prefix"));
        Span source, target;
        if (!text || span_trim(span_of(text)).size == 0 || !find_languages(task, &source, &target))
            continue;
        const TranslationPrefix prefix = {arena_copy(arena, text, strlen(text), err),
                                          arena_copy(arena, source.data, source.size, err),
                                          arena_copy(arena, target.data, target.size, err)};
        if (!prefix.text || !prefix.source || !prefix.target)
            return false;
        items[out->count++] = prefix;
    }
    return true;
}
