/* Takes each request through its exchange. */
#pragma once

#include <pthread.h>

#include "api/http/exchange.h"
#include "server/http/connection.h"
#include "server/http/work_pool.h"

typedef struct {
    Api *api;
    size_t count;
    WorkPool pool;

    /* Those whose jobs have news, or are still to be submitted. Lanes add to the list. */
    pthread_mutex_t wake_lock;
    TAILQ_HEAD(RequestList, Request) woken;
    uv_async_t waker;

    STAILQ_HEAD(, Request) held; /* their 429s wait to be sent */
    uv_timer_t refusal_timer;
} Requests;

/* Gives libuv's status. */
int requests_start(Requests *requests, Api *api, uv_loop_t *loop);

/* Call it after each run of libmicrohttpd. */
void requests_review_woken(Requests *requests);

/* Looks again at a request that waits, after something has changed. */
void request_review(void *context);

/* libmicrohttpd's callbacks. The context is the Requests. */
enum MHD_Result request_on_data(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *size, void **slot);
void request_on_completed(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_RequestTerminationCode reason);
