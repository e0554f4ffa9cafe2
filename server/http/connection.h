/* The open connections: how many there may be, how long each may take, and whether its client has
 * left. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "config/settings.h"
#include "server/http/driver.h"

typedef struct Connections Connections;

typedef struct Connection {
    Connections *all;
    struct MHD_Connection *handle;
    int socket;
    uint64_t deadline;  /* on the loop's clock */
    bool awaits_server; /* the deadline sets `is_late`; otherwise it shuts the socket down */
    bool is_late;
    bool shakes_hands; /* it has TLS, and has sent no request yet */
    bool is_idle;      /* no request line has come since the last reply */
    bool is_admitted;  /* within --max-connections */
    bool has_left;     /* the client has closed its side */
    void *request;     /* the one in progress, or NULL */
    LIST_ENTRY(Connection) link;
} Connection;

struct Connections {
    const Settings *settings;
    uv_loop_t *loop;
    Driver *driver;
    void (*review)(void *request); /* after `is_late`, `has_left` or `gave_up` is set */

    LIST_HEAD(, Connection) open;
    size_t limit;
    size_t admitted;
    bool port_is_closed;
    bool gave_up; /* the drain's time is over */
    uv_timer_t deadline_timer;
    uint64_t next_sweep;

    /* libmicrohttpd does not watch suspended connections, so a second epoll set does. */
    int departures;
    uv_poll_t departure_poll;
};

/* `settings`, `loop`, `driver` and `review` must be set. Gives libuv's status, and in `accepted`
 * how many may be open: a few past the limit, so that a probe gets through and others can be told.
 */
int connections_start(Connections *all, size_t *accepted);

/* For a drain: leaves idle connections a last moment, and later has every request give up. */
void connections_close_port(Connections *all);
void connections_give_up(Connections *all);

/* libmicrohttpd's callbacks. The context is the Connections. */
void connection_on_event(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_ConnectionNotificationCode event);
void *connection_on_request_line(void *context, const char *target, struct MHD_Connection *handle);

/* NULL for one that could not be set up. */
Connection *connection_of(struct MHD_Connection *handle);

/* Gives whether it is within the limit now. */
bool connection_admit(Connection *connection);

/* Each sets the deadline: for the client to start a request, for it to send or read what comes
 * next, and for the server to answer. */
void connection_await_request(Connection *connection);
void connection_await_client(Connection *connection, size_t seconds);
void connection_await_server(Connection *connection);

/* Puts the deadline off, to no more than --receive-timeout from now. */
void connection_extend_wait(Connection *connection, size_t seconds);

/* Brings the deadline forward, if it is further away than this. */
void connection_shorten_wait(Connection *connection, double seconds);
