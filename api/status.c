/* Routes about the server as a whole: probes, metadata and the OpenAPI document. */
#include "api/embed.h"
#include "api/route.h"
#include "config/version.h"

EMBED_TEXT(openapi_json, "api/openapi.json");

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
    if (!stopping && exchange->api->is_ready) {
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

static bool answer_openapi(Exchange *exchange, Error *err)
{
    (void)err;
    buffer_append_text(&exchange->reply.body, openapi_json);
    return true;
}

const Handler handler_openapi = {.start = answer_openapi};
const Handler handler_live = {.start = answer_live};
const Handler handler_ready = {.start = answer_ready};
const Handler handler_server = {.start = answer_server};
