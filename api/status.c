/* Routes about the server as a whole: probes, metadata, the repository's index and metrics. */
#include <inttypes.h>

#include "api/json_writer.h"
#include "api/route.h"
#include "config/version.h"

static bool answer_live(Exchange *exchange, Error *err)
{
    (void)err;
    buffer_append_text(&exchange->reply.body, "{\"live\":true}\n");
    return true;
}

static bool answer_ready(Exchange *exchange, Error *err)
{
    (void)err;
    const bool stopping = exchange->api->stopping;
    if (!stopping && registry_is_ready(exchange->api->registry)) {
        buffer_append_text(&exchange->reply.body, "{\"live\":true,\"ready\":true}\n");
        return true;
    }
    exchange->reply.status = 503;
    buffer_printf(&exchange->reply.body, "{\"live\":true,\"ready\":false,\"error\":\"%s\"}\n",
                  stopping ? "the server is stopping"
                           : "models are loading, or none could load; see /v2/repository/index");
    return true;
}

static bool answer_server(Exchange *exchange, Error *err)
{
    (void)err;
    buffer_append_text(&exchange->reply.body,
                       "{\"name\":\"beamd\",\"version\":\"" BEAMD_VERSION "\",\"extensions\":["
                       "\"binary_tensor_data\",\"classification\",\"generate\","
                       "\"model_configuration\",\"model_repository\",\"parameters\"]}\n");
    return true;
}

typedef struct {
    Buffer *out;
    bool only_ready;
} Index;

static void put_index_entry(void *context, const ServedModel *served, ModelState state,
                            const char *reason)
{
    static const char *const states[] = {
        [MODEL_LOADING] = "LOADING", [MODEL_READY] = "READY", [MODEL_UNAVAILABLE] = "UNAVAILABLE"};
    const Index *index = context;
    if (index->only_ready && state != MODEL_READY)
        return;
    json_put_comma(index->out);
    buffer_append_text(index->out, "{\"name\":");
    json_put_text(index->out, served->name);
    buffer_printf(index->out,
                  ",\"version\":\"%" PRId64 "\",\"state\":\"%s\",\"reason\":", served->version,
                  states[state]);
    json_put_text(index->out, reason);
    buffer_append_text(index->out, "}");
}

static bool answer_index(Exchange *exchange, Error *err)
{
    Index index = {.out = &exchange->reply.body};
    RequestJson request = {0};
    const bool ok = exchange->body.size == 0 ||
                    (exchange_parse(exchange, &request, err) &&
                     json_read_bool(json_get(request.root, "ready"), &index.only_ready, err));
    request_json_free(&request);
    if (!ok)
        return false;
    buffer_append_text(index.out, "[");
    registry_visit(exchange->api->registry, put_index_entry, &index);
    buffer_append_text(index.out, "]\n");
    return true;
}

static void put_gauge(Buffer *out, const char *name, const char *help, size_t value)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s gauge\n%s %zu\n", name, help, name, name, value);
}

static bool answer_metrics(Exchange *exchange, Error *err)
{
    (void)err;
    const SchedulerLoad load = scheduler_load(exchange->api->scheduler);
    Buffer *out = &exchange->reply.body;
    reply_set_header(&exchange->reply, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    put_gauge(out, "beamd_requests_running", "Requests that are being computed.", load.running);
    put_gauge(out, "beamd_requests_queued", "Requests that wait for their turn.", load.queued);
    return true;
}

const Handler handler_live = {.start = answer_live};
const Handler handler_ready = {.start = answer_ready};
const Handler handler_server = {.start = answer_server};
const Handler handler_index = {.start = answer_index};
const Handler handler_metrics = {.start = answer_metrics};
