/* Whether the server is live and ready. */
#include "api/http/exchange.h"

static void answer_live(Exchange *exchange)
{
    buffer_append_text(&exchange->reply.body, "{\"live\":true}\n");
}

static void answer_ready(Exchange *exchange)
{
    const bool stopping = exchange->api->stopping;
    if (!stopping && exchange->api->is_ready) {
        buffer_append_text(&exchange->reply.body, "{\"live\":true,\"ready\":true}\n");
        return;
    }
    exchange->reply.status = 503;
    buffer_printf(&exchange->reply.body, "{\"live\":true,\"ready\":false,\"error\":\"%s\"}\n",
                  stopping ? "the server is stopping"
                           : "models are loading, or none could load; see /v2/repository/index");
}

const Handler handler_live = {.answer = answer_live};
const Handler handler_ready = {.answer = answer_ready};
