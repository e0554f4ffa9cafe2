/* libmicrohttpd on a libuv loop. Every function here runs on the loop's thread. */
#pragma once

#include <uv.h>

#include "api/exchange.h"
#include "server/tls.h"

typedef struct Http Http;

/* Serves the API on a listening socket, which it takes over. Free *out even after a failure. */
bool http_start(uv_loop_t *loop, Api *api, int listener, const Tls *tls, Http **out, Error *err);

/* Turns not ready, closes the port after `delay` seconds, and stops the loop once no connection is
 * left. Requests that outlast `timeout` seconds from now get a 503. A later call sets new times. */
void http_drain(Http *http, size_t delay, size_t timeout);

/* Whether the loop stopped with a request still computing, which rules out http_free. */
bool http_is_busy(const Http *http);

/* For after the loop has stopped and all its handles are closed. Accepts NULL. */
void http_free(Http *http);
