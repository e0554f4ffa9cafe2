/* POST /v1/rerank and /v2/rerank, as Cohere and Jina have them. */
#include "api/codec/json_writer.h"
#include "api/encode_reply.h"
#include "api/encode_request.h"
#include "api/generate_request.h"
#include "api/named_model.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/jobs/encode/scores.h"

typedef struct {
    size_t top_n;
    Span *documents; /* NULL unless the reply repeats them */
    size_t document_bytes;
} RerankState;

static bool read_documents(Exchange *exchange, const cJSON *root, EncodeRequest *request,
                           Error *err)
{
    const cJSON *documents = json_get(root, "documents"), *item;
    Span query;
    if (!encode_read_text(json_get(root, "query"), "query", &query, err))
        return false;
    if (!cJSON_IsArray(documents))
        return error_set(err, ERR_INVALID, "'documents' must be a list of texts");
    EncodeInput *next = encode_alloc_inputs(exchange, documents, &request->input_count, err);
    if (!next)
        return false;
    request->inputs = next;
    cJSON_ArrayForEach (item, documents) {
        const cJSON *text = cJSON_IsObject(item) ? json_get(item, "text") : item;
        if (!text)
            return error_set(err, ERR_INVALID, "an object in 'documents' needs a 'text'");
        next->text = query;
        if (!encode_read_text(text, "documents", &next++->pair, err))
            return false;
    }
    return true;
}

static bool keep_documents(Exchange *exchange, const EncodeRequest *request, Error *err)
{
    RerankState *state = exchange->state;
    state->documents = arena_alloc(&exchange->arena, request->input_count, sizeof(Span), err);
    for (size_t i = 0; state->documents && i < request->input_count; i++) {
        const Span text = request->inputs[i].pair;
        state->documents[i] =
            (Span){arena_copy(&exchange->arena, text.data, text.size, err), text.size};
        state->document_bytes += text.size;
        if (!state->documents[i].data)
            return false;
    }
    return state->documents != NULL;
}

/* Cohere's first API can rank by several fields of a document. */
static bool check_rank_fields(const cJSON *fields, Error *err)
{
    return !fields || (cJSON_GetArraySize(fields) == 1 && json_is_text(fields->child, "text")) ||
           error_set(err, ERR_UNSUPPORTED, "'rank_fields' can only be [\"text\"]");
}

static bool start(Exchange *exchange, Error *err)
{
    static const char *const own_keys[] = {"model",       "query",
                                           "documents",   "top_n",
                                           "user",        "return_documents",
                                           "rank_fields", "max_tokens_per_doc",
                                           NULL};
    if (!exchange->dialect->read_body(exchange, err))
        return false;
    cJSON *root = exchange->json.root;
    EncodeRequest request = {.noun = "the query with document",
                             .parameters =
                                 generate_gather_parameters(exchange, root, own_keys, err)};
    if (!request.parameters || !find_named_model(exchange, root, err))
        return false;
    const TextEncoder *encoder = model_text_encoder(exchange->served.model);
    if (!encoder || !encoder_ranks(encoder))
        return encode_refuse_model(&exchange->served, "score pairs of texts", err);
    if (json_get(request.parameters, "top_k"))
        return error_set(err, ERR_INVALID, "'top_k' counts labels; 'top_n' counts documents");

    RerankState *state = exchange->state;
    bool returns_documents = false;
    state->top_n = SIZE_MAX;
    return json_read_size(json_get(root, "top_n"), 1, SIZE_MAX, &state->top_n, err) &&
           json_read_size(json_get(root, "max_tokens_per_doc"), 1, SIZE_MAX,
                          &request.max_pair_tokens, err) &&
           json_read_bool(json_get(root, "return_documents"), &returns_documents, err) &&
           check_rank_fields(json_get(root, "rank_fields"), err) &&
           read_documents(exchange, root, &request, err) &&
           (!returns_documents || keep_documents(exchange, &request, err)) &&
           encode_create_job(exchange, &request, err);
}

static size_t reply_cost(const Exchange *exchange)
{
    return encode_reply_cost(exchange->job) +
           ((const RerankState *)exchange->state)->document_bytes;
}

static void put_result(Exchange *exchange, const Ranked *ranked)
{
    const RerankState *state = exchange->state;
    Buffer *out = &exchange->reply.body;
    json_put_comma(out);
    buffer_printf(out, "{\"index\":%zu,\"relevance_score\":", ranked->index);
    json_put_float(out, ranked->score);
    encode_put_truncated(out, encode_result(exchange->job, ranked->index)->truncated);
    if (state->documents) {
        const Span text = state->documents[ranked->index];
        buffer_append_text(out, ",\"document\":{\"text\":");
        json_put_string(out, text.data, text.size);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "}");
}

static bool finish(Exchange *exchange, Error *err)
{
    const RerankState *state = exchange->state;
    const Job *job = exchange->job;
    Ranked *ranked = encode_rank_inputs(job, err);
    if (!ranked)
        return false;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{");
    json_put_member(out, "id", exchange->id ? exchange->id : exchange->stats.id);
    json_put_member(out, "model", exchange->served.name);
    buffer_append_text(out, ",\"results\":[");
    for (size_t i = 0; i < size_min(state->top_n, encode_result_count(job)); i++)
        put_result(exchange, &ranked[i]);
    buffer_append_text(out, "]");
    encode_put_truncated(out, encode_any_truncated(job));
    buffer_printf(out, ",\"usage\":{\"total_tokens\":%zu}}\n", encode_total_tokens(job));
    mem_free(ranked);
    return true;
}

const Handler handler_rerank = {
    .state_size = sizeof(RerankState), .start = start, .reply_cost = reply_cost, .finish = finish};
