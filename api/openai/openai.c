/* OpenAI's dialect, and its list of models. */
#include <string.h>
#include <time.h>

#include "api/codec/json_writer.h"
#include "api/generate_request.h"

static const char *error_code(unsigned status)
{
    switch (status) {
    case 401:
        return "\"invalid_api_key\"";
    case 404:
        return "\"not_found\"";
    case 413:
        return "\"request_too_large\"";
    case 429:
        return "\"rate_limit_exceeded\"";
    default:
        return "null";
    }
}

static const char *error_type(unsigned status)
{
    if (status == 429)
        return "rate_limit_error";
    return status < 500 ? "invalid_request_error" : "server_error";
}

static void put_error(Reply *reply, unsigned status, const Error *err)
{
    if (reply->status == 504)
        reply_set_header(reply, "X-Should-Retry", "false"); /* it would take as long again */
    buffer_append_text(&reply->body, "{\"error\":{\"message\":");
    json_put_text(&reply->body, err->message);
    buffer_printf(&reply->body, ",\"type\":\"%s\",\"param\":null,\"code\":%s}}", error_type(status),
                  error_code(status));
}

static bool read_body(Exchange *exchange, Error *err)
{
    return request_json_parse(exchange->body.data, exchange->body.size,
                              exchange->api->settings->max_json_depth, &exchange->json, err);
}

const Dialect dialect_openai = {.path_prefix = "/v1/",
                                .key_header = "Authorization",
                                .key_scheme = "Bearer",
                                .wrong_key_status = 401,
                                .read_body = read_body,
                                .put_error = put_error,
                                .last_event = "[DONE]"};

static void put_model(Buffer *out, const char *name)
{
    buffer_append_text(out, "{\"id\":");
    json_put_text(out, name);
    buffer_append_text(out, ",\"object\":\"model\",\"owned_by\":\"beamd\",\"created\":");
    json_put_integer(out, time(NULL));
    buffer_append_text(out, "}");
}

typedef struct {
    Buffer *out;
    const char *last_name; /* a model's versions follow one another */
} Listing;

static void list_model(void *context, const ServedModel *served, ModelState state,
                       const char *reason)
{
    (void)reason;
    Listing *listing = context;
    const Generator *generator = state == MODEL_READY ? model_generator(served->model, NULL) : NULL;
    const TextEncoder *encoder = state == MODEL_READY ? model_text_encoder(served->model) : NULL;
    if (!(generator || encoder) || strcmp(served->name, listing->last_name) == 0)
        return;
    listing->last_name = served->name;
    if (!(generator ? generator->tokenizer : encoder->tokenizer))
        return;
    json_put_comma(listing->out);
    put_model(listing->out, served->name);
}

static void answer_models(Exchange *exchange)
{
    Listing listing = {&exchange->reply.body, ""};
    buffer_append_text(listing.out, "{\"object\":\"list\",\"data\":[");
    registry_visit(exchange->api->registry, list_model, &listing);
    buffer_append_text(listing.out, "]}\n");
}

static bool answer_model(Exchange *exchange, Error *err)
{
    if (!model_text_encoder(exchange->served.model) &&
        !generate_check_model(&exchange->served, err))
        return false;
    put_model(&exchange->reply.body, exchange->served.name);
    buffer_append_text(&exchange->reply.body, "\n");
    return true;
}

const Handler handler_openai_models = {.answer = answer_models};
const Handler handler_openai_model = {.start = answer_model};
