#include "api/encode_request.h"

bool encode_refuse_model(const ServedModel *served, const char *wanted, Error *err)
{
    const TextEncoder *encoder = model_text_encoder(served->model);
    if (!encoder)
        return error_set(err, ERR_INVALID, "model '%s' does not %s; GET /v2/models/%s describes it",
                         served->name, wanted, served->name);
    if (encoder->task == ENCODER_EMBEDS || encoder_ranks(encoder))
        return error_set(err, ERR_INVALID, "model '%s' does not %s; it answers at %s", served->name,
                         wanted, encoder_ranks(encoder) ? "/v1/rerank" : "/v1/embeddings");
    return error_set(err, ERR_INVALID,
                     "model '%s' does not %s; it gives labels at /v2/models/%s/predict",
                     served->name, wanted, served->name);
}

EncodeInput *encode_alloc_inputs(Exchange *exchange, const cJSON *items, size_t *count, Error *err)
{
    *count = cJSON_IsArray(items) ? (size_t)cJSON_GetArraySize(items) : 1;
    return encode_check_input_count(*count, err)
               ? arena_alloc(&exchange->scratch, *count, sizeof(EncodeInput), err)
               : NULL;
}

bool encode_read_text(const cJSON *item, const char *key, Span *out, Error *err)
{
    if (!item)
        return error_set(err, ERR_INVALID, "'%s' is missing", key);
    if (!cJSON_IsString(item))
        return error_set(err, ERR_INVALID, "'%s' must hold text, not %s", key,
                         json_type_name(item));
    *out = span_of(item->valuestring);
    return true;
}

bool encode_create_job(Exchange *exchange, EncodeRequest *request, Error *err)
{
    request->defaults = exchange->served.parameters;
    exchange->job = encode_create(exchange->served.model, request, err);
    return exchange->job != NULL;
}
