/* generate and generate_stream. */
#include "api/generate.h"

#include <string.h>

#include "api/json_writer.h"
#include "api/route.h"
#include "engine/base/sizes.h"

typedef struct {
    size_t input_count;
    bool is_list;
} GenerateState;

/* Moves the body's other keys into its parameters, as Triton does. */
static bool gather_parameters(cJSON *root, Error *err)
{
    static const char *const own_keys[] = {"id", "text_input", "input_ids", "parameters"};
    if (!json_get(root, "parameters")) {
        cJSON_DeleteItemFromObjectCaseSensitive(root, "parameters");
        if (!cJSON_AddObjectToObject(root, "parameters"))
            return error_set(err, ERR_NO_MEMORY, "out of memory");
    }
    cJSON *parameters = cJSON_GetObjectItemCaseSensitive(root, "parameters");
    if (!cJSON_IsObject(parameters))
        return error_set(err, ERR_INVALID, "'parameters' must be an object, not %s",
                         json_type_name(parameters));
    for (cJSON *item = root->child, *next; item; item = next) {
        next = item->next;
        bool is_own = false;
        for (size_t i = 0; i < COUNT_OF(own_keys); i++)
            is_own |= strcmp(item->string, own_keys[i]) == 0;
        /* Adding as to a list keeps the item's key, and cannot fail. */
        if (!is_own)
            cJSON_AddItemToArray(parameters, cJSON_DetachItemViaPointer(root, item));
    }
    return json_check_unique_keys(parameters, err);
}

static bool read_text(const cJSON *item, GenerationInput *out, Error *err)
{
    if (!cJSON_IsString(item))
        return error_set(err, ERR_INVALID,
                         "'text_input' must be a string or a list of strings, but has %s",
                         json_type_name(item));
    *out = (GenerationInput){.text = item->valuestring, .text_size = strlen(item->valuestring)};
    return true;
}

static bool read_ids(const cJSON *list, Arena *arena, GenerationInput *out, Error *err)
{
    if (!cJSON_IsArray(list))
        return error_set(err, ERR_INVALID,
                         "'input_ids' must be a list of integers or of such lists, but has %s",
                         json_type_name(list));
    int64_t *ids = arena_alloc(arena, (size_t)cJSON_GetArraySize(list), sizeof *ids, err);
    if (!ids)
        return false;
    *out = (GenerationInput){.ids = ids};
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!json_is_integer(item))
            return error_set(err, ERR_INVALID,
                             "'input_ids' must hold integers within the vocabulary, but element "
                             "%zu is not one",
                             out->id_count);
        ids[out->id_count++] = (int64_t)item->valuedouble;
    }
    return true;
}

static GenerationInput *read_inputs(Exchange *exchange, const cJSON *root, Arena *arena, Error *err)
{
    const cJSON *text = json_get(root, "text_input");
    const cJSON *ids = json_get(root, "input_ids");
    if (!text == !ids) {
        error_format(err, ERR_INVALID, "send exactly one of 'text_input' and 'input_ids'");
        return NULL;
    }
    GenerateState *state = exchange->state;
    const cJSON *given = text ? text : ids;
    state->is_list = cJSON_IsArray(given) && (text || cJSON_IsArray(given->child));
    state->input_count = state->is_list ? (size_t)cJSON_GetArraySize(given) : 1;
    if (state->input_count == 0 || (state->is_list && exchange_streams(exchange))) {
        error_format(err, ERR_INVALID, "'%s' is %s", given->string,
                     state->input_count ? "a list of inputs, but generate_stream takes one"
                                        : "an empty list");
        return NULL;
    }
    GenerationInput *inputs = arena_alloc(arena, state->input_count, sizeof *inputs, err);
    const cJSON *item = state->is_list ? given->child : given;
    for (size_t i = 0; inputs && i < state->input_count; i++, item = item->next) {
        if (!(text ? read_text(item, &inputs[i], err) : read_ids(item, arena, &inputs[i], err)))
            return NULL;
    }
    return inputs;
}

static bool start(Exchange *exchange, Error *err)
{
    if (!exchange->served.model->generator)
        return error_set(err, ERR_INVALID,
                         "model '%s' does not generate; send it tensors at /v2/models/%s/infer",
                         exchange->served.name, exchange->served.name);
    GenerateState *state = exchange->state = arena_alloc(&exchange->arena, 1, sizeof *state, err);
    RequestJson json = {0};
    Arena scratch = {0};
    GenerationRequest request = {.defaults = exchange->served.parameters,
                                 .stream = exchange_streams(exchange)};
    if (state && exchange_parse(exchange, &json, err) && gather_parameters(json.root, err))
        request.inputs = read_inputs(exchange, json.root, &scratch, err);
    if (request.inputs) {
        request.input_count = state->input_count;
        request.parameters = json_get(json.root, "parameters");
        exchange->job = generation_create(exchange->served.model, &request, err);
    }
    arena_free(&scratch);
    request_json_free(&json);
    return exchange->job != NULL;
}

static void put_token_ids(Buffer *out, const TokenList *tokens)
{
    json_put_key(out, "token_ids");
    buffer_append_text(out, "[");
    for (size_t i = 0; i < tokens->count; i++) {
        json_put_comma(out);
        json_put_integer(out, tokens->ids[i]);
    }
    buffer_append_text(out, "]");
}

static void put_text(Buffer *out, const char *key, const Buffer *text)
{
    json_put_key(out, key);
    json_put_string(out, buffer_text(text), text->size);
}

static void put_sequences(Buffer *out, const char *key, const Sequence *sequences, size_t count)
{
    static const char *const reasons[] = {[FINISH_EOS] = "eos_token", [FINISH_LENGTH] = "length"};
    json_put_key(out, key);
    buffer_append_text(out, "[");
    for (const Sequence *sequence = sequences; sequence < sequences + count; sequence++) {
        json_put_comma(out);
        buffer_append_text(out, "{");
        put_text(out, "text", &sequence->text);
        put_token_ids(out, &sequence->tokens);
        json_put_key(out, "score");
        json_put_float(out, sequence->score);
        if (sequence->finish_reason != FINISH_NOT_YET) {
            json_put_key(out, "finish_reason");
            json_put_text(out, reasons[sequence->finish_reason]);
        }
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

void generate_put_progress(Buffer *out, const GenerationEvent *event)
{
    put_token_ids(out, &event->tokens);
    if (event->beam_count > 0)
        put_sequences(out, "beams", event->beams, event->beam_count);
}

static void put_event(Exchange *exchange, const GenerationEvent *event)
{
    Buffer *out = &exchange->reply.body;
    exchange_put_identity(exchange);
    put_text(out, "text_output", &event->text);
    generate_put_progress(out, event);
    buffer_append_text(out, "}");
}

static void put_result(Exchange *exchange, const GenerationResult *result)
{
    Buffer *out = &exchange->reply.body;
    exchange_put_identity(exchange);
    if (exchange_streams(exchange))
        buffer_append_text(out, ",\"text_output\":\"\",\"token_ids\":[]"); /* all has been sent */
    else
        put_text(out, "text_output", &result->sequences[0].text);
    put_sequences(out, "sequences", result->sequences, result->sequence_count);
    if (result->truncated)
        buffer_append_text(out, ",\"truncated\":true");
    buffer_printf(out, ",\"usage\":{\"input_tokens\":%zu,\"output_tokens\":%zu}}",
                  result->input_tokens, result->output_tokens);
}

static bool finish(Exchange *exchange, Error *err)
{
    (void)err;
    const GenerateState *state = exchange->state;
    Buffer *out = &exchange->reply.body;
    if (state->is_list) {
        exchange_put_identity(exchange);
        buffer_append_text(out, ",\"results\":[");
    }
    for (size_t i = 0; i < state->input_count; i++) {
        if (i > 0)
            json_put_comma(out);
        put_result(exchange, generation_result(exchange->job, i));
    }
    if (state->is_list)
        buffer_append_text(out, "]}");
    if (!exchange_streams(exchange))
        buffer_append_text(out, "\n");
    return true;
}

size_t generate_reply_cost(const Job *job, size_t inputs)
{
    enum {
        RESULT_BYTES = 200,
        TOKEN_BYTES = 12,
    };
    size_t cost = 0;
    for (size_t i = 0; i < inputs; i++)
        cost += RESULT_BYTES + TOKEN_BYTES * generation_result(job, i)->output_tokens;
    return cost;
}

static size_t reply_cost(const Exchange *exchange)
{
    const GenerateState *state = exchange->state;
    return generate_reply_cost(exchange->job, state->input_count);
}

const Handler handler_generate = {start, reply_cost, finish, put_event};
