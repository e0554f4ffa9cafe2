/* libmicrohttpd on a libuv loop. Every function here runs on the loop's thread. */
#pragma once

#include <uv.h>

#include "api/exchange.h"

typedef struct Http Http;

/* Serves the API on a listening socket, which it takes over. Free *out even after a failure. */
bool http_start(uv_loop_t *loop, Api *api, int listener, Http **out, Error *err);

/* Stops accepting connections, and stops the loop once no request is left. Those that outlast the
 * timeout get a 503. A later call sets a new timeout. */
void http_drain(Http *http, size_t timeout_seconds);

/* For after the loop has stopped and all its handles are closed. Accepts NULL. */
void http_free(Http *http);
