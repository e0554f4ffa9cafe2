/* Runs a libmicrohttpd daemon from a libuv loop, whenever it has work. */
#pragma once

#include <microhttpd.h>
#include <uv.h>

typedef struct {
    struct MHD_Daemon *daemon;
    void (*after_run)(void *context);
    void *context;
    size_t handshake_count; /* of TLS, that have not ended in a request yet */
    size_t unprompted_runs; /* since the last event */
    uv_poll_t poll;
    uv_timer_t timer;
    uv_idle_t due; /* active while there is work, so that the loop does not sleep */
    uv_check_t runner;
} Driver;

/* `daemon` and `after_run` must be set. Gives libuv's status. */
int driver_start(Driver *driver, uv_loop_t *loop);

/* Has the daemon run in this turn of the loop. */
void driver_mark_due(Driver *driver);
