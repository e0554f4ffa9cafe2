/* Whether the server is live and ready. */
#include "api/exchange.h"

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

const Handler handler_live = {.start = answer_live};
const Handler handler_ready = {.start = answer_ready};
