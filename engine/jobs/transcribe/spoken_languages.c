#include "engine/jobs/transcribe/spoken_languages.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "engine/base/buffer.h"
#include "engine/base/sizes.h"
#include "engine/jobs/translate/languages/language_code.h"
#include "engine/text/span.h"

/* Where OpenAI's name is not that of ISO 639-1. */
static const char *const own_names[][2] = {
    {"haw", "hawaiian"}, {"ht", "haitian creole"}, {"jw", "javanese"}, {"my", "myanmar"},
    {"nn", "nynorsk"},   {"pa", "punjabi"},        {"ps", "pashto"},   {"yue", "cantonese"},
};

static const char *standard_name(const char *code)
{
    LanguageCode parsed;
    return language_code_parse(code, &parsed) ? language_code_name(&parsed) : NULL;
}

static void name_language(SpokenLanguage *language)
{
    const char *name = standard_name(language->code);
    for (size_t i = 0; i < COUNT_OF(own_names); i++)
        name = strcmp(own_names[i][0], language->code) == 0 ? own_names[i][1] : name;
    snprintf(language->name, sizeof language->name, "%s", name ? name : language->code);
    language->name[0] = (char)tolower((unsigned char)language->name[0]);
}

bool spoken_languages_read(SpokenLanguages *out, const cJSON *config, size_t vocabulary,
                           Arena *arena, Error *err)
{
    const cJSON *ids = json_get(config, "lang_to_id"), *id;
    if (!cJSON_IsObject(ids) || cJSON_IsFalse(json_get(config, "is_multilingual")))
        ids = NULL;
    const size_t count = (size_t)cJSON_GetArraySize(ids);
    out->items = arena_alloc(arena, count + 1, sizeof *out->items, err);
    if (!out->items)
        return false;
    cJSON_ArrayForEach (id, ids) {
        SpokenLanguage *language = &out->items[out->count++];
        size_t token = 0;
        if (!json_read_size(id, 0, vocabulary - 1, &token, err))
            return false;
        if (sscanf(id->string, "<|%7[A-Za-z_-]|>", language->code) != 1)
            return error_set(err, ERR_BAD_MODEL, "'lang_to_id' has \"%.40s\", which is no language",
                             id->string);
        language->token = (Token)token;
        name_language(language);
    }
    if (count == 0)
        out->items[out->count++] = (SpokenLanguage){NO_TOKEN, "en", "english"};
    return true;
}

static bool is_called(const SpokenLanguage *language, const char *text)
{
    return text && (strcasecmp(text, language->code) == 0 || strcasecmp(text, language->name) == 0);
}

const SpokenLanguage *spoken_languages_find(const SpokenLanguages *languages, const char *asked,
                                            Error *err)
{
    char word[sizeof languages->items->name];
    const Span trimmed = span_trim(span_of(asked));
    if (sscanf(trimmed.data, "<|%7[A-Za-z_-]|>", word) != 1)
        snprintf(word, sizeof word, "%.*s", (int)size_min(trimmed.size, sizeof word), trimmed.data);
    LanguageCode code = {0};
    const char *name = language_code_parse(word, &code) ? language_code_name(&code) : NULL;
    const SpokenLanguage *near = NULL;
    for (size_t i = 0; i < languages->count; i++) {
        const SpokenLanguage *language = &languages->items[i];
        if (is_called(language, word))
            return language;
        const char *other_name = standard_name(language->code);
        if (is_called(language, code.language) || is_called(language, name) ||
            (other_name && strcasecmp(word, other_name) == 0))
            near = language;
    }
    if (near)
        return near;

    Buffer choices = {0};
    for (size_t i = 0; i < languages->count; i++)
        buffer_printf(&choices, "%s%s", i > 0 ? ", " : "", languages->items[i].code);
    error_format(err, ERR_INVALID, "'language' cannot be '%.40s'; this model knows %s", asked,
                 buffer_text(&choices));
    buffer_free(&choices);
    return NULL;
}

bool spoken_language_has_spaces(const SpokenLanguage *language)
{
    static const char *const unspaced[] = {"ja", "lo", "my", "th", "yue", "zh"};
    for (size_t i = 0; i < COUNT_OF(unspaced); i++) {
        if (strcmp(language->code, unspaced[i]) == 0)
            return false;
    }
    return true;
}
