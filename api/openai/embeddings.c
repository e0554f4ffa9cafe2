/* POST /v1/embeddings. */
#include <gnutls/gnutls.h>

#include "api/codec/json_writer.h"
#include "api/encode_reply.h"
#include "api/encode_request.h"
#include "api/generate_request.h"
#include "api/named_model.h"

enum {
    BASE64_DISCOUNT = 8 /* how much quicker it is to write than decimals */
};

typedef struct {
    bool is_base64;
} EmbeddingsState;

static bool read_format(const cJSON *root, EmbeddingsState *state, Error *err)
{
    const cJSON *format = json_get(root, "encoding_format");
    state->is_base64 = json_is_text(format, "base64");
    return !format || state->is_base64 || json_is_text(format, "float") ||
           error_set(err, ERR_INVALID, "'encoding_format' must be 'float' or 'base64'");
}

static bool read_text(const cJSON *item, EncodeInput *out, Error *err)
{
    if (cJSON_IsNumber(cJSON_IsArray(item) ? item->child : item))
        return error_set(err, ERR_INVALID,
                         "'input' must be text, since ids from another tokenizer would give wrong "
                         "vectors; in LangChain, set check_embedding_ctx_length=False. This "
                         "model's own ids can go to its /infer");
    return encode_read_text(item, "input", &out->text, err);
}

static bool read_inputs(Exchange *exchange, const cJSON *input, EncodeRequest *request, Error *err)
{
    EncodeInput *inputs = encode_alloc_inputs(exchange, input, &request->input_count, err);
    if (!inputs)
        return false;
    if (request->input_count == 0)
        return error_set(err, ERR_INVALID, "'input' is an empty list");
    request->inputs = inputs;
    const cJSON *item = cJSON_IsArray(input) ? input->child : input;
    for (size_t i = 0; i < request->input_count; i++, item = item->next) {
        if (!read_text(item, &inputs[i], err))
            return false;
    }
    return true;
}

static bool start(Exchange *exchange, Error *err)
{
    static const char *const own_keys[] = {"model", "input", "encoding_format", "user", NULL};
    if (!exchange->dialect->read_body(exchange, err))
        return false;
    cJSON *root = exchange->json.root;
    EncodeRequest request = {
        .noun = "input", .parameters = generate_gather_parameters(exchange, root, own_keys, err)};
    if (!request.parameters || !find_named_model(exchange, root, err))
        return false;
    const TextEncoder *encoder = model_text_encoder(exchange->served.model);
    if (!encoder || encoder->task != ENCODER_EMBEDS)
        return encode_refuse_model(&exchange->served, "embed texts", err);
    return read_format(root, exchange->state, err) &&
           read_inputs(exchange, json_get(root, "input"), &request, err) &&
           encode_create_job(exchange, &request, err);
}

static size_t reply_cost(const Exchange *exchange)
{
    const EmbeddingsState *state = exchange->state;
    return encode_reply_cost(exchange->job) / (state->is_base64 ? BASE64_DISCOUNT : 1);
}

static void put_base64(Buffer *out, const Job *job, size_t input)
{
    const gnutls_datum_t floats = {(unsigned char *)encode_result(job, input)->values,
                                   (unsigned)(encode_settings(job)->dimensions * sizeof(float))};
    gnutls_datum_t text = {0};
    out->failed |= gnutls_base64_encode2(&floats, &text) < 0;
    buffer_append_text(out, "\"");
    buffer_append(out, text.data, text.size);
    buffer_append_text(out, "\"");
    gnutls_free(text.data);
}

static bool finish(Exchange *exchange, Error *err)
{
    (void)err;
    const EmbeddingsState *state = exchange->state;
    const Job *job = exchange->job;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; i < encode_result_count(job); i++) {
        json_put_comma(out);
        buffer_printf(out, "{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i);
        (state->is_base64 ? put_base64 : encode_put_vector)(out, job, i);
        encode_put_truncated(out, encode_result(job, i)->truncated);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
    json_put_member(out, "model", exchange->served.name);
    encode_put_truncated(out, encode_any_truncated(job));
    const size_t tokens = encode_total_tokens(job);
    buffer_printf(out, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}\n", tokens,
                  tokens);
    return true;
}

const Handler handler_openai_embeddings = {.state_size = sizeof(EmbeddingsState),
                                           .start = start,
                                           .reply_cost = reply_cost,
                                           .finish = finish};
