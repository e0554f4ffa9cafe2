#include "api/translate_request.h"

#include <string.h>

#include "api/codec/json_writer.h"
#include "api/codec/request_fields.h"
#include "api/http/limits.h"
#include "api/parameters.h"
#include "engine/base/memory.h"
#include "engine/base/utf8.h"

/* The models that a request may use, each with a reference. Starts as {0}. */
typedef struct {
    ServedModel *models;
    size_t count;
    size_t capacity;
    const char *loading; /* the name of one that is not ready yet, or NULL */
    bool lacks_memory;
} HeldModels;

bool translate_read_body(Exchange *exchange, Error *err)
{
    return request_fields_parse(&exchange->body, exchange->content_type,
                                exchange->api->settings->max_json_depth, &exchange->json, err);
}

bool translate_read_text(const Exchange *exchange, const char *key, const char **out, Error *err)
{
    const cJSON *item = json_get(exchange->json.root, key);
    return json_is_text(item, "") || json_read_string(item, out, err);
}

static bool hold_model(HeldModels *held, const ServedModel *served, Error *err)
{
    if (!ARRAY_RESERVE(held->models, held->capacity, held->count + 1, err))
        return false;
    held->models[held->count++] = *served;
    model_retain(served->model);
    return true;
}

/* A model's versions follow one another, the latest last. */
static void consider(void *context, const ServedModel *served, ModelState state, const char *reason)
{
    (void)reason;
    HeldModels *held = context;
    if (state == MODEL_LOADING)
        held->loading = served->name;
    if (state != MODEL_READY)
        return;
    ServedModel *last = held->count ? &held->models[held->count - 1] : NULL;
    if (last && strcmp(last->name, served->name) == 0) {
        model_release(last->model);
        held->count--;
    }
    held->lacks_memory |= !hold_model(held, served, &(Error){0});
}

static bool gather_models(Exchange *exchange, HeldModels *out, Error *err)
{
    Registry *registry = exchange->api->registry;
    const char *name = NULL;
    if (!translate_read_text(exchange, "model", &name, err))
        return false;
    if (name)
        return registry_acquire(registry, name, LATEST_VERSION, &exchange->served, err) &&
               hold_model(out, &exchange->served, err);
    registry_visit(registry, consider, out);
    return !out->lacks_memory || error_set(err, ERR_NO_MEMORY, "out of memory");
}

static void release_models(HeldModels *held)
{
    for (size_t i = 0; i < held->count; i++)
        model_release(held->models[i].model);
    free(held->models);
}

bool translate_map_languages(Exchange *exchange, LanguageMap *out, Error *err)
{
    HeldModels held = {0};
    const bool ok =
        gather_models(exchange, &held, err) &&
        language_map_build((Translators){held.models, held.count}, &exchange->scratch, out, err);
    release_models(&held);
    return ok;
}

static bool read_texts(Exchange *exchange, const char *key, TranslationRequest *request, Error *err)
{
    Translation *translation = exchange->state;
    const cJSON *given = json_get(exchange->json.root, key);
    translation->is_list = cJSON_IsArray(given);
    const size_t count = translation->is_list ? (size_t)cJSON_GetArraySize(given) : 1;
    if (!given || count == 0)
        return error_set(err, ERR_INVALID, "'%s' is %s", key, given ? "an empty list" : "missing");
    Span *texts = arena_alloc(&exchange->scratch, count, sizeof *texts, err);
    translation->characters = arena_alloc(&exchange->arena, count, sizeof(size_t), err);
    if (!texts || !translation->characters)
        return false;
    const cJSON *item = translation->is_list ? given->child : given;
    for (size_t i = 0; i < count; i++, item = item->next) {
        if (!cJSON_IsString(item))
            return error_set(err, ERR_INVALID,
                             "'%s' must be a string or a list of strings, but has %s", key,
                             json_type_name(item));
        texts[i] = span_of(item->valuestring);
        translation->characters[i] = utf8_char_count(texts[i].data, texts[i].size);
        translation->bytes += texts[i].size;
    }
    request->texts = texts;
    request->text_count = translation->count = count;
    return true;
}

/* A form sends an object as JSON in a string. *out stays NULL for one that is absent. */
static bool read_object(Exchange *exchange, const char *key, cJSON **out, Error *err)
{
    cJSON *root = exchange->json.root;
    const cJSON *item = json_get(root, key);
    if (!item || json_is_text(item, ""))
        return true;
    if (cJSON_IsString(item)) {
        RequestJson inner = {0};
        const bool ok = request_json_parse(item->valuestring, strlen(item->valuestring),
                                           exchange->api->settings->max_json_depth, &inner, err) &&
                        parameters_set(root, key, cJSON_Duplicate(inner.root, true), err);
        request_json_free(&inner);
        if (!ok)
            return error_prefix(err, "'%s'", key);
    }
    *out = cJSON_GetObjectItemCaseSensitive(root, key);
    return cJSON_IsObject(*out) ||
           error_set(err, ERR_INVALID, "'%s' must be an object, not %s", key, json_type_name(*out));
}

/* The request counts, in the metrics and the log, for the first model on its way. */
static bool create_job(Exchange *exchange, const Itinerary *itinerary,
                       const TranslationRequest *request, Error *err)
{
    if (!exchange->served.model) {
        exchange->served = *itinerary->stretches[0].served;
        model_retain(exchange->served.model);
    }
    return limits_admit(exchange->api, exchange->served.model, err) &&
           (exchange->job = itinerary_create_job(itinerary, *request, err));
}

static bool plan(Exchange *exchange, TranslateKeys keys, const HeldModels *held, Itinerary *out,
                 Error *err)
{
    const char *source = NULL, *target = NULL;
    if (!translate_read_text(exchange, keys.source, &source, err) ||
        !translate_read_text(exchange, keys.target, &target, err))
        return false;
    if (itinerary_plan((Translators){held->models, held->count}, source, target, out, err))
        return true;
    if (held->loading)
        return error_set(err, ERR_UNAVAILABLE, "model '%s' is still loading; try again soon",
                         held->loading);
    return !target && err->code == ERR_INVALID && error_prefix(err, "'%s' is missing", keys.target);
}

bool translate_start(Exchange *exchange, TranslateKeys keys, const Format *format, Error *err)
{
    TranslationRequest request = {.format = format};
    cJSON *glossary = NULL, *parameters = NULL;
    if (!read_texts(exchange, keys.text, &request, err) ||
        !read_object(exchange, "glossary", &glossary, err) ||
        !read_object(exchange, "parameters", &parameters, err) ||
        !parameters_translate(exchange, parameters, err))
        return false;
    request.glossary = glossary;
    request.parameters = parameters;

    HeldModels held = {0};
    Itinerary itinerary;
    bool ok = gather_models(exchange, &held, err) && plan(exchange, keys, &held, &itinerary, err);
    if (ok) {
        Translation *translation = exchange->state;
        translation->source = itinerary.source;
        translation->is_source_inferred = itinerary.is_source_inferred;
        translation->unchanged = request.texts;
        ok = itinerary.count > 0 ? create_job(exchange, &itinerary, &request, err)
                                 : exchange->route->handler->finish(exchange, err);
    }
    release_models(&held);
    return ok;
}

size_t translate_reply_cost(const Exchange *exchange)
{
    return ((const Translation *)exchange->state)->bytes;
}

bool translate_result(Exchange *exchange, size_t text, TranslationResult *out, Error *err)
{
    if (exchange->job)
        return translation_write(exchange->job, text, out, err);
    *out = (TranslationResult){.text = ((const Translation *)exchange->state)->unchanged[text]};
    return true;
}

void translate_put_warnings(Buffer *out, const TranslationResult *result, size_t index)
{
    for (size_t i = 0; i < result->warning_count; i++) {
        const TranslationWarning *warning = &result->warnings[i];
        json_put_comma(out);
        buffer_append_text(out, "{");
        if (index != SIZE_MAX)
            buffer_printf(out, "\"index\":%zu,", index);
        buffer_printf(out, "\"line\":%zu", warning->line);
        json_put_member(out, "text", warning->text);
        json_put_member(out, "reason", warning->reason);
        buffer_append_text(out, "}");
    }
}

void translate_put_name(Buffer *out, const LanguageCode *code)
{
    const char *name = language_code_name(code);
    const LanguageLabel label = language_code_label(code);
    const char *variant = strchr(label.text, '-');
    if (name && variant)
        buffer_printf(out, "\"%s (%s)\"", name, variant + 1);
    else
        json_put_text(out, name ? name : label.text);
}
