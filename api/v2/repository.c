/* Triton's repository routes: the index, and loading and unloading. */
#include <inttypes.h>
#include <string.h>

#include "api/codec/json_writer.h"
#include "api/http/exchange.h"

typedef struct {
    Buffer *out;
    bool only_ready;
} Index;

static void put_index_entry(void *context, const ServedModel *served, ModelState state,
                            const char *reason)
{
    static const char *const states[] = {[MODEL_LOADING] = "LOADING",
                                         [MODEL_READY] = "READY",
                                         [MODEL_UNAVAILABLE] = "UNAVAILABLE",
                                         [MODEL_UNLOADED] = "UNAVAILABLE"};
    const Index *index = context;
    if (index->only_ready && state != MODEL_READY)
        return;
    json_put_comma(index->out);
    buffer_append_text(index->out, "{\"name\":");
    json_put_text(index->out, served->name);
    buffer_printf(index->out,
                  ",\"version\":\"%" PRId64 "\",\"state\":\"%s\",\"reason\":", served->version,
                  states[state]);
    json_put_text(index->out, state == MODEL_UNLOADED ? "unloaded" : reason);
    buffer_append_text(index->out, "}");
}

static bool read_optional_body(Exchange *exchange, Error *err)
{
    return exchange->body.size == 0 || exchange->dialect->read_body(exchange, err);
}

static bool answer_index(Exchange *exchange, Error *err)
{
    Index index = {.out = &exchange->reply.body};
    if (!read_optional_body(exchange, err) ||
        !json_read_bool(json_get(exchange->json.root, "ready"), &index.only_ready, err))
        return false;
    buffer_append_text(index.out, "[");
    registry_visit(exchange->api->registry, put_index_entry, &index);
    buffer_append_text(index.out, "]\n");
    return true;
}

/* Triton would take a configuration and files from the body. Here only the operator names those. */
static bool check_body(const cJSON *root, Error *err)
{
    const cJSON *parameters = json_get(root, "parameters");
    if (root && !json_check_keys(root, (const char *const[]){"parameters", NULL}, err))
        return false;
    return !parameters ||
           json_check_keys(parameters, (const char *const[]){"unload_dependents", NULL}, err) ||
           error_prefix(err, "a request cannot supply a model's files or configuration");
}

static bool start_order(Exchange *exchange, bool unloads, Error *err)
{
    if (!exchange->api->settings->model_control)
        return error_set(err, ERR_FORBIDDEN,
                         "loading and unloading are off; start the server with --model-control on");
    if (read_optional_body(exchange, err) && check_body(exchange->json.root, err))
        exchange->job = order_create(exchange->served.name, unloads, err);
    return exchange->job != NULL;
}

static bool start_load(Exchange *exchange, Error *err)
{
    return start_order(exchange, false, err);
}

static bool start_unload(Exchange *exchange, Error *err)
{
    return start_order(exchange, true, err);
}

static bool finish_order(Exchange *exchange, Error *err)
{
    (void)err;
    buffer_append_text(&exchange->reply.body, "{}\n");
    return true;
}

const Handler handler_index = {.start = answer_index};
const Handler handler_load = {.start = start_load, .finish = finish_order};
const Handler handler_unload = {.start = start_unload, .finish = finish_order};
