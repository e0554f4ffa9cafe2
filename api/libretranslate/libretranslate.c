/* LibreTranslate's dialect: /translate and /languages. */
#include <stdio.h>
#include <stdlib.h>

#include "api/codec/json_writer.h"
#include "api/translate_request.h"
#include "engine/documents/formats.h"

static void put_error(Reply *reply, unsigned status, const Error *err)
{
    (void)status;
    json_put_message(&reply->body, "error", err->message);
}

const Dialect dialect_libretranslate = {.path_prefix = "/translate",
                                        .key_header = "Authorization",
                                        .key_scheme = "Bearer",
                                        .key_field = "api_key",
                                        .wrong_key_status = 403,
                                        .read_body = translate_read_body,
                                        .put_error = put_error};

typedef struct {
    Translation translation; /* first, as the shared code takes the state for one */
    bool asks_alternatives;
} State;

static bool start(Exchange *exchange, Error *err)
{
    /* "secret" comes from LibreTranslate's own page. */
    static const char *const keys[] = {"q",       "source", "target", "format",   "alternatives",
                                       "api_key", "secret", "model",  "glossary", "parameters",
                                       NULL};
    const char *name = format_text.name;
    if (!translate_read_body(exchange, err) || !json_check_keys(exchange->json.root, keys, err) ||
        !translate_read_text(exchange, "format", &name, err))
        return false;
    const cJSON *alternatives = json_get(exchange->json.root, "alternatives");
    ((State *)exchange->state)->asks_alternatives =
        cJSON_IsString(alternatives) ? strtol(alternatives->valuestring, NULL, 10) > 0
                                     : alternatives && alternatives->valuedouble > 0;
    const Format *format = format_named(name, err);
    return format &&
           translate_start(exchange, (TranslateKeys){"q", "source", "target"}, format, err);
}

/* A member that has the same value for each text. */
static void put_for_each(Buffer *out, const Translation *translation, const char *key,
                         const char *value)
{
    json_put_key(out, key);
    buffer_append_text(out, translation->is_list ? "[" : "");
    for (size_t i = 0; i < translation->count; i++)
        buffer_printf(out, "%s%s", i > 0 ? "," : "", value);
    buffer_append_text(out, translation->is_list ? "]" : "");
}

static bool put_texts(Exchange *exchange, Buffer *warnings, Error *err)
{
    const Translation *translation = exchange->state;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, translation->is_list ? "[" : "");
    for (size_t i = 0; i < translation->count; i++) {
        TranslationResult result;
        if (!translate_result(exchange, i, &result, err))
            return false;
        buffer_append_text(out, i > 0 ? "," : "");
        json_put_string(out, result.text.data, result.text.size);
        translate_put_warnings(warnings, &result, translation->is_list ? i : SIZE_MAX);
    }
    buffer_append_text(out, translation->is_list ? "]" : "");
    return buffer_check(warnings, err);
}

static bool finish(Exchange *exchange, Error *err)
{
    const State *state = exchange->state;
    const Translation *translation = &state->translation;
    Buffer *out = &exchange->reply.body;
    Buffer warnings = {0};
    buffer_append_text(&warnings, "[");
    buffer_append_text(out, "{\"translatedText\":");
    const bool ok = put_texts(exchange, &warnings, err);
    if (warnings.size > 1)
        buffer_printf(out, ",\"warnings\":%s]", warnings.data);
    buffer_free(&warnings);
    if (translation->is_source_inferred) {
        /* The text has no part in choosing the language, so there is no confidence. */
        char detected[64];
        snprintf(detected, sizeof detected, "{\"confidence\":0,\"language\":\"%s\"}",
                 language_code_label(&translation->source).text);
        put_for_each(out, translation, "detectedLanguage", detected);
    }
    if (state->asks_alternatives)
        put_for_each(out, translation, "alternatives", "[]");
    buffer_append_text(out, "}\n");
    return ok;
}

static void put_language(Buffer *out, const LanguageMap *map, size_t language)
{
    json_put_comma(out);
    buffer_append_text(out, "{");
    json_put_member(out, "code", language_code_label(&map->languages[language]).text);
    json_put_key(out, "name");
    translate_put_name(out, &map->languages[language]);
    buffer_append_text(out, ",\"targets\":[");
    for (size_t target = 0; target < map->count; target++) {
        if (!language_map_leads(map, language, target))
            continue;
        json_put_comma(out);
        json_put_text(out, language_code_label(&map->languages[target]).text);
    }
    buffer_append_text(out, "]}");
}

static bool answer_languages(Exchange *exchange, Error *err)
{
    LanguageMap map;
    if (!translate_read_body(exchange, err) || !translate_map_languages(exchange, &map, err))
        return false;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "[");
    for (size_t i = 0; i < map.count; i++)
        put_language(out, &map, i);
    buffer_append_text(out, "]\n");
    return true;
}

const Handler handler_libretranslate = {.state_size = sizeof(State),
                                        .start = start,
                                        .reply_cost = translate_reply_cost,
                                        .finish = finish};
const Handler handler_libretranslate_languages = {.start = answer_languages};
