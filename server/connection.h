/* What the two halves of the HTTP server share: http.c drives libmicrohttpd and keeps the
 * connections, and call.c takes one request through its exchange. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "server/http.h"
#include "server/http/work_pool.h"

typedef struct Call Call;

#define NO_DEADLINE UINT64_MAX

typedef struct Connection {
    Http *http;
    struct MHD_Connection *handle;
    int socket;
    uint64_t deadline; /* on the loop's clock; then the socket is shut down */
    bool shakes_hands; /* it has TLS, and has sent no request yet */
    bool is_idle;      /* no request line has come since the last reply */
    bool has_place;    /* within --max-connections */
    bool is_held;      /* its 429 waits to be sent */
    bool has_left;     /* the client has closed its side */
    Call *call;        /* the request in progress, or NULL */
    LIST_ENTRY(Connection) link;
    STAILQ_ENTRY(Connection) held_link;
} Connection;

struct Http {
    Api *api;
    uv_loop_t *loop;
    struct MHD_Daemon *daemon;
    LIST_HEAD(, Connection) connections;
    size_t call_count;
    bool has_tls;
    size_t handshake_count;
    size_t unprompted_runs; /* of libmicrohttpd, since the last event */
    bool port_is_closed;
    bool gave_up; /* the drain's time is over */

    size_t place_count;
    size_t free_places;
    STAILQ_HEAD(, Connection) held;
    uv_timer_t refusal_timer;

    WorkPool pool;
    uv_poll_t daemon_poll;
    uv_timer_t daemon_timer;
    uv_idle_t due; /* active while libmicrohttpd has work, so that the loop does not sleep */
    uv_check_t runner;

    /* libmicrohttpd does not watch suspended connections, so a second epoll set does. */
    int departures;
    uv_poll_t departure_poll;

    uv_timer_t deadline_timer;
    uint64_t next_sweep;
    uv_timer_t port_timer;
    uv_timer_t drain_timer;

    /* Calls whose jobs have news, or are still to be submitted. Workers add to the list. */
    pthread_mutex_t wake_lock;
    TAILQ_HEAD(CallList, Call) woken;
    uv_async_t waker;
};

/* Has libmicrohttpd run in this turn of the loop. */
void http_mark_due(Http *http);

/* Gives the client this long to send what comes next. */
void connection_allow(Connection *connection, size_t seconds);

/* Brings the deadline forward, if it is further away than this. */
void connection_allow_at_most(Connection *connection, double seconds);

/* Gives the client the usual time to start a request. */
void connection_await_request(Connection *connection);

/* Sets up places.c, and gives the number of connections to accept. */
size_t places_open(Http *http);

/* Gives whether the connection has a place now. */
bool connection_take_place(Connection *connection);
void connection_leave_place(Connection *connection);

/* Sets `is_held`, and soon clears it and reviews the call, which must be suspended meanwhile. */
void connection_hold_refusal(Connection *connection);

/* libmicrohttpd's callbacks for a request. */
enum MHD_Result call_on_request(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *size, void **slot);
void call_on_completed(void *context, struct MHD_Connection *handle, void **slot,
                       enum MHD_RequestTerminationCode reason);

/* Reviews the woken calls. It is the waker's callback. */
void calls_on_wake(uv_async_t *waker);

/* Looks again at a call that waits, after its client has left or the server has given up. */
void call_review(Call *call);

/* At its connection's deadline: stops a call's work. Gives false if it is the client that is slow.
 */
bool call_expire(Call *call);
