/* libmicrohttpd on a libuv loop. Every function here runs on the loop's thread. */
#pragma once

#include "server/http/request.h"
#include "server/http/tls.h"

/* Starts as {0}. */
typedef struct {
    Driver driver;
    Connections connections;
    Requests requests;
    uv_timer_t port_timer;
    uv_timer_t drain_timer;
} Http;

/* Turns the status of a libuv call that sets something up into an Error. */
bool check_uv(int status, Error *err);

/* Serves the API on a listening socket, which it takes over. Free it even after a failure. */
bool http_start(Http *http, uv_loop_t *loop, Api *api, int listener, const Tls *tls, Error *err);

/* Turns not ready, closes the port after `delay` seconds, and stops the loop once no connection is
 * left. Requests that outlast `timeout` seconds from now get a 503. A later call sets new times. */
void http_drain(Http *http, size_t delay, size_t timeout);

/* For after the loop has stopped with no request left, and all its handles are closed. */
void http_free(Http *http);
