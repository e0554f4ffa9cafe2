/* POST /v2/models/NAME/predict: Hugging Face's inference API. */
#include "api/codec/json_writer.h"
#include "api/encode_reply.h"
#include "api/encode_request.h"
#include "api/generate_request.h"
#include "engine/jobs/encode/scores.h"

typedef struct {
    bool is_list;
    bool compares; /* the first input's vector with each other's */
    bool is_hub_client;
} PredictState;

/* A text, [text, pair] or {"text", "text_pair"}. */
static bool read_input(const cJSON *item, EncodeInput *out, Error *err)
{
    if (cJSON_IsObject(item)) {
        const cJSON *pair = json_get(item, "text_pair");
        return json_check_keys(item, (const char *const[]){"text", "text_pair", NULL}, err) &&
               encode_read_text(json_get(item, "text"), "text", &out->text, err) &&
               (!pair || encode_read_text(pair, "text_pair", &out->pair, err));
    }
    if (cJSON_IsArray(item) && cJSON_GetArraySize(item) == 2)
        return encode_read_text(item->child, "inputs", &out->text, err) &&
               encode_read_text(item->child->next, "inputs", &out->pair, err);
    return encode_read_text(item, "inputs", &out->text, err);
}

static bool read_inputs(Exchange *exchange, const cJSON *items, EncodeRequest *request, Error *err)
{
    EncodeInput *inputs = encode_alloc_inputs(exchange, items, &request->input_count, err);
    request->inputs = inputs;
    const cJSON *item = cJSON_IsArray(items) ? items->child : items;
    for (size_t i = 0; inputs && i < request->input_count; i++, item = item->next) {
        if (!read_input(item, &inputs[i], err))
            return false;
    }
    return inputs != NULL;
}

/* Makes {"source_sentence", "sentences"} one list, which starts with the source. */
static const cJSON *join_sentences(cJSON *inputs, Error *err)
{
    cJSON *others = cJSON_GetObjectItemCaseSensitive(inputs, "sentences");
    if (!cJSON_IsArray(others)) {
        error_format(err, ERR_INVALID, "'sentences' must be a list of texts");
        return NULL;
    }
    cJSON_InsertItemInArray(others, 0,
                            cJSON_DetachItemFromObjectCaseSensitive(inputs, "source_sentence"));
    return others;
}

static bool start(Exchange *exchange, Error *err)
{
    /* The options are about waiting for a model, and about caching. */
    static const char *const own_keys[] = {"inputs", "options", "encoding_format", NULL};
    const TextEncoder *encoder = model_text_encoder(exchange->served.model);
    if (!encoder)
        return encode_refuse_model(&exchange->served, "embed or label texts", err);
    if (!exchange->dialect->read_body(exchange, err))
        return false;
    cJSON *root = exchange->json.root;
    EncodeRequest request = {
        .noun = "input", .parameters = generate_gather_parameters(exchange, root, own_keys, err)};
    if (!request.parameters)
        return false;
    const cJSON *format = json_get(root, "encoding_format");
    if (format && !json_is_text(format, "float"))
        return error_set(err, ERR_UNSUPPORTED,
                         "'encoding_format' can only be 'float' here; /v1/embeddings has base64");

    PredictState *state = exchange->state;
    const cJSON *inputs = json_get(root, "inputs");
    state->is_list = cJSON_IsArray(inputs);
    state->is_hub_client = exchange->user_agent && strstr(exchange->user_agent, "hf_hub/");
    state->compares = encoder->task == ENCODER_EMBEDS && json_get(inputs, "source_sentence");
    if (state->compares &&
        !(inputs = join_sentences(cJSON_GetObjectItemCaseSensitive(root, "inputs"), err)))
        return false;
    return read_inputs(exchange, inputs, &request, err) &&
           encode_create_job(exchange, &request, err);
}

static size_t reply_cost(const Exchange *exchange)
{
    return encode_reply_cost(exchange->job);
}

static void put_similarities(Buffer *out, const Job *job)
{
    for (size_t i = 1; i < encode_result_count(job); i++) {
        json_put_comma(out);
        json_put_float(out,
                       vector_cosine(encode_result(job, 0)->values, encode_result(job, i)->values,
                                     encode_settings(job)->dimensions));
    }
}

/* The pipeline gives a flat list of labels, unless there are several texts and a `top_k`.
 * huggingface_hub needs what the hosted service gives: a list for each text, by default of all. */
static bool put_labels(Buffer *out, const Job *job, const PredictState *state, Error *err)
{
    const EncodeSettings *settings = encode_settings(job);
    const bool nests = state->is_hub_client || (state->is_list && settings->has_top_k);
    const bool gives_all = state->is_hub_client && !settings->has_top_k;
    const size_t count = gives_all ? encode_encoder(job)->width : settings->top_k;
    for (size_t i = 0; i < encode_result_count(job); i++) {
        if (nests) {
            json_put_comma(out);
            buffer_append_text(out, "[");
        }
        if (!encode_put_labels(out, job, i, count, err))
            return false;
        buffer_append_text(out, nests ? "]" : "");
    }
    return true;
}

static bool put_results(Buffer *out, const Job *job, Error *err)
{
    for (size_t i = 0; i < encode_result_count(job); i++) {
        json_put_comma(out);
        if (!encode_put_result(out, job, i, err))
            return false;
    }
    return true;
}

static bool finish(Exchange *exchange, Error *err)
{
    const PredictState *state = exchange->state;
    const Job *job = exchange->job;
    const bool classifies = encode_encoder(job)->task == ENCODER_CLASSIFIES;
    Buffer *out = &exchange->reply.body;
    if (encode_any_truncated(job))
        reply_set_header(&exchange->reply, "X-Truncated", "true");
    if (!state->is_list && !state->compares && !classifies) {
        const bool ok = encode_put_result(out, job, 0, err);
        buffer_append_text(out, "\n");
        return ok;
    }
    bool ok = true;
    buffer_append_text(out, "[");
    if (state->compares)
        put_similarities(out, job);
    else
        ok = classifies ? put_labels(out, job, state, err) : put_results(out, job, err);
    buffer_append_text(out, "]\n");
    return ok;
}

const Handler handler_predict = {
    .state_size = sizeof(PredictState), .start = start, .reply_cost = reply_cost, .finish = finish};
