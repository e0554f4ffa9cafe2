/* DeepL's dialect: /v2/translate and /v2/languages. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "api/codec/json_writer.h"
#include "api/translate_request.h"
#include "engine/base/sizes.h"
#include "engine/documents/formats.h"

static void put_error(Reply *reply, unsigned status, const Error *err)
{
    (void)status;
    json_put_message(&reply->body, "message", err->message);
}

/* The state of /v2/languages is the query's "type", which its handler has no other way to see. */
static bool read_head(Exchange *exchange, const RequestHead *head, Error *err)
{
    const char *type = request_argument(head, "type");
    return !type || (exchange->state = arena_copy(&exchange->arena, type, strlen(type), err));
}

const Dialect dialect_deepl = {.path_prefix = "/v2/translate",
                               .key_header = "Authorization",
                               .key_scheme = "DeepL-Auth-Key",
                               .wrong_key_status = 403,
                               .read_head = read_head,
                               .read_body = translate_read_body,
                               .put_error = put_error};

#define EITHER "0", "1", "false", "true"

/* DeepL's options, with the values that ask for nothing but what is done here. */
static const struct {
    const char *key;
    const char *values[5];
    const char *advice;
} options[] = {
    {"tag_handling", {"html"}, "only \"html\" is"},
    {"tag_handling_version", {"v1", "v2"}, "leave it out"},
    {"outline_detection", {EITHER}, "leave it out"},
    {"preserve_formatting", {EITHER}, "leave it out"},
    {"show_billed_characters", {EITHER}, "leave it out"},
    {"split_sentences", {"1"}, "a text is always cut into sentences"},
    {"formality", {"default", "prefer_less", "prefer_more"}, "the models have no such choice"},
    {"model_type", {"latency_optimized", "prefer_quality_optimized"}, "name a 'model'"},
    {"context", {0}, "each sentence is translated alone"},
    {"glossary_id", {0}, "send the terms as 'glossary'"},
    {"glossary_ids", {0}, "send the terms as 'glossary'"},
    {"ignore_tags", {0}, "mark such elements with translate=\"no\""},
    {"splitting_tags", {0}, "HTML's own rules apply"},
    {"non_splitting_tags", {0}, "HTML's own rules apply"},
};

static bool is_among(const cJSON *item, const char *const *values)
{
    const char *text = cJSON_GetStringValue(item);
    if (cJSON_IsBool(item) || (cJSON_IsNumber(item) && (item->valueint | 1) == 1))
        text = cJSON_IsTrue(item) || item->valueint == 1 ? "1" : "0";
    if (!text)
        return cJSON_IsArray(item) && !item->child;
    while (*values && strcasecmp(text, *values) != 0)
        values++;
    return *values || !*text;
}

/* Checks them, and leaves only the fields that all dialects have. */
static bool take_options(cJSON *root, bool is_html, Error *err)
{
    static const char *const keys[] = {"text",     "source_lang", "target_lang", "model",
                                       "glossary", "parameters",  NULL};
    /* In HTML a line break ends no sentence in any case. */
    if (is_html && json_is_text(json_get(root, "split_sentences"), "nonewlines"))
        cJSON_DeleteItemFromObjectCaseSensitive(root, "split_sentences");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const cJSON *item = json_get(root, options[i].key);
        if (item && !is_among(item, options[i].values))
            return error_set(err, ERR_UNSUPPORTED, "%s'%s' is not supported; %s",
                             options[i].values[0] ? "this value of " : "", options[i].key,
                             options[i].advice);
        cJSON_DeleteItemFromObjectCaseSensitive(root, options[i].key);
    }
    return json_check_keys(root, keys, err);
}

static bool start(Exchange *exchange, Error *err)
{
    const char *tags = NULL;
    if (!translate_read_body(exchange, err) ||
        !translate_read_text(exchange, "tag_handling", &tags, err) ||
        !take_options(exchange->json.root, tags != NULL, err))
        return false;
    const Format *format = tags ? format_named("html", err) : &format_text;
    return format &&
           translate_start(exchange, (TranslateKeys){"text", "source_lang", "target_lang"}, format,
                           err);
}

static void put_code(Buffer *out, const char *key, LanguageLabel label)
{
    for (char *at = label.text; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    json_put_member(out, key, label.text);
}

static bool finish(Exchange *exchange, Error *err)
{
    const Translation *translation = exchange->state;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{\"translations\":[");
    for (size_t i = 0; i < translation->count; i++) {
        TranslationResult result;
        if (!translate_result(exchange, i, &result, err))
            return false;
        json_put_comma(out);
        buffer_append_text(out, "{");
        put_code(out, "detected_source_language", language_code_label(&translation->source));
        json_put_key(out, "text");
        json_put_string(out, result.text.data, result.text.size);
        buffer_printf(out, ",\"billed_characters\":%zu", translation->characters[i]);
        if (result.warning_count > 0) {
            buffer_append_text(out, ",\"warnings\":[");
            translate_put_warnings(out, &result, SIZE_MAX);
            buffer_append_text(out, "]");
        }
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]}\n");
    return true;
}

/* DeepL's clients refuse to send these two as targets without a region. */
static LanguageLabel target_label(const LanguageCode *code)
{
    const LanguageLabel label = language_code_label(code);
    if (strcmp(label.text, "en") == 0)
        return (LanguageLabel){"en-US"};
    return strcmp(label.text, "pt") == 0 ? (LanguageLabel){"pt-PT"} : label;
}

static bool answer_languages(Exchange *exchange, Error *err)
{
    const char *type = exchange->state ? exchange->state : "source";
    LanguageMap map;
    if (!translate_read_body(exchange, err) || !translate_read_text(exchange, "type", &type, err) ||
        !translate_map_languages(exchange, &map, err))
        return false;
    const bool lists_targets = strcasecmp(type, "target") == 0;
    if (!lists_targets && strcasecmp(type, "source") != 0)
        return error_set(err, ERR_INVALID, "'type' must be \"source\" or \"target\"");
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "[");
    for (size_t i = 0; i < map.count; i++) {
        const LanguageCode *code = &map.languages[i];
        if (!(lists_targets ? language_map_is_target(&map, i) : language_map_is_source(&map, i)))
            continue;
        json_put_comma(out);
        buffer_append_text(out, "{");
        put_code(out, "language", lists_targets ? target_label(code) : language_code_label(code));
        json_put_key(out, "name");
        translate_put_name(out, code);
        buffer_append_text(out, lists_targets ? ",\"supports_formality\":false}" : "}");
    }
    buffer_append_text(out, "]\n");
    return true;
}

const Handler handler_deepl = {.state_size = sizeof(Translation),
                               .start = start,
                               .reply_cost = translate_reply_cost,
                               .finish = finish};
const Handler handler_deepl_languages = {.start = answer_languages};
