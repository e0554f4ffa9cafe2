#include "api/generate_request.h"

#include <string.h>

#include "api/encode_request.h"
#include "api/parameters.h"

bool generate_check_model(const ServedModel *served, Error *err)
{
    if (model_generator(served->model, err))
        return true;
    if (model_text_encoder(served->model))
        return encode_refuse_model(served, "generate", err);
    return err->code == ERR_UNSUPPORTED &&
           error_set(err, ERR_INVALID,
                     "model '%s' does not generate; send it tensors at /v2/models/%s/infer",
                     served->name, served->name);
}

static bool is_own(const char *key, const char *const *own_keys)
{
    while (*own_keys && strcmp(key, *own_keys) != 0)
        own_keys++;
    return *own_keys || strcmp(key, "id") == 0 || strcmp(key, "parameters") == 0;
}

cJSON *generate_gather_parameters(Exchange *exchange, cJSON *root, const char *const *own_keys,
                                  Error *err)
{
    if (!json_get(root, "parameters")) {
        cJSON_DeleteItemFromObjectCaseSensitive(root, "parameters");
        if (!cJSON_AddObjectToObject(root, "parameters")) {
            error_format(err, ERR_NO_MEMORY, "out of memory");
            return NULL;
        }
    }
    cJSON *parameters = cJSON_GetObjectItemCaseSensitive(root, "parameters");
    if (!cJSON_IsObject(parameters)) {
        error_format(err, ERR_INVALID, "'parameters' must be an object, not %s",
                     json_type_name(parameters));
        return NULL;
    }
    for (cJSON *item = root->child, *next; item; item = next) {
        next = item->next;
        /* Adding as to a list keeps the item's key, and cannot fail. */
        if (!is_own(item->string, own_keys))
            cJSON_AddItemToArray(parameters, cJSON_DetachItemViaPointer(root, item));
    }
    const bool ok =
        json_check_unique_keys(parameters, err) && parameters_translate(exchange, parameters, err);
    return ok ? parameters : NULL;
}

static bool read_text(const char *key, const cJSON *item, GenerationInput *out, Error *err)
{
    if (!cJSON_IsString(item))
        return error_set(err, ERR_INVALID, "'%s' must be a string or a list of strings, but has %s",
                         key, json_type_name(item));
    *out = (GenerationInput){.text = item->valuestring, .text_size = strlen(item->valuestring)};
    return true;
}

static bool read_ids(const char *key, const cJSON *list, Arena *arena, GenerationInput *out,
                     Error *err)
{
    if (!cJSON_IsArray(list))
        return error_set(err, ERR_INVALID,
                         "'%s' must be a list of integers or of such lists, but has %s", key,
                         json_type_name(list));
    int64_t *ids = arena_alloc(arena, (size_t)cJSON_GetArraySize(list), sizeof *ids, err);
    if (!ids)
        return false;
    *out = (GenerationInput){.ids = ids};
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!json_is_integer(item))
            return error_set(
                err, ERR_INVALID,
                "'%s' must hold integers within the vocabulary, but element %zu is not one", key,
                out->id_count);
        ids[out->id_count++] = (int64_t)item->valuedouble;
    }
    return true;
}

bool generate_read_inputs(Exchange *exchange, const cJSON *given, bool is_text, GenerateInputs *out,
                          Error *err)
{
    const char *key = given->string;
    Arena *arena = &exchange->scratch;
    *out = (GenerateInputs){.is_list =
                                cJSON_IsArray(given) && (is_text || cJSON_IsArray(given->child))};
    out->count = out->is_list ? (size_t)cJSON_GetArraySize(given) : 1;
    if (out->count == 0)
        return error_set(err, ERR_INVALID, "'%s' is an empty list", key);
    out->items = arena_alloc(arena, out->count, sizeof *out->items, err);
    const cJSON *item = out->is_list ? given->child : given;
    for (size_t i = 0; out->items && i < out->count; i++, item = item->next) {
        GenerationInput *input = &out->items[i];
        if (!(is_text ? read_text(key, item, input, err) : read_ids(key, item, arena, input, err)))
            return false;
    }
    return out->items != NULL;
}

bool generate_create_job(Exchange *exchange, const GenerateInputs *inputs, const cJSON *parameters,
                         Error *err)
{
    const GenerationRequest request = {.inputs = inputs->items,
                                       .input_count = inputs->count,
                                       .defaults = exchange->served.parameters,
                                       .parameters = parameters,
                                       .stream = exchange->streams,
                                       .echo = inputs->echo};
    exchange->job = generation_create(exchange->served.model, &request, err);
    return exchange->job != NULL;
}
