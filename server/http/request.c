/* A request is suspended while it waits for libuv's pool or for its job, and libmicrohttpd never
 * ends a suspended connection, so a request outlives both. */
#include "server/http/request.h"

#include <stdlib.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "server/http/head_checks.h"
#include "server/log.h"

enum {
    STREAM_BLOCK = 4096,
    REFUSALS_A_MILLISECOND = 8,
    UPLOAD_BYTES_A_SECOND = 64 * 1024,
    /* Many clients read no reply until they have sent everything, so a refused body is read and
     * dropped, up to this much past the limit. */
    MAX_DROPPED = 256 * MEBIBYTE,
};

typedef struct Request {
    Requests *all;
    Connection *connection;
    Exchange exchange;
    size_t received; /* of the body */
    bool is_received;
    bool is_suspended;
    bool is_on_pool; /* the exchange belongs to another thread */
    bool has_replied;
    bool is_sending; /* an answer that is whole */
    PoolWork work;

    bool is_woken; /* under the wake lock, like the link */
    TAILQ_ENTRY(Request) link;
    bool is_held;
    STAILQ_ENTRY(Request) held_link;
} Request;

static void add_woken(Request *request)
{
    Requests *all = request->all;
    pthread_mutex_lock(&all->wake_lock);
    if (!request->is_woken)
        TAILQ_INSERT_TAIL(&all->woken, request, link);
    request->is_woken = true;
    pthread_mutex_unlock(&all->wake_lock);
}

static void on_job_news(void *context)
{
    Request *request = context;
    add_woken(request);
    uv_async_send(&request->all->waker);
}

/* Takes `request` off the list of woken requests or, given NULL, the first that is there. */
static Request *take_woken(Requests *all, Request *request)
{
    pthread_mutex_lock(&all->wake_lock);
    request = request ? request : TAILQ_FIRST(&all->woken);
    if (request && request->is_woken) {
        TAILQ_REMOVE(&all->woken, request, link);
        request->is_woken = false;
    }
    pthread_mutex_unlock(&all->wake_lock);
    return request;
}

/* Those that wake meanwhile wait for the loop's next turn, or busy streams would keep it here. */
void requests_review_woken(Requests *requests)
{
    pthread_mutex_lock(&requests->wake_lock);
    const Request *last = TAILQ_LAST(&requests->woken, RequestList);
    pthread_mutex_unlock(&requests->wake_lock);
    for (Request *request = NULL; request != last;) {
        request = take_woken(requests, NULL);
        request_review(request);
    }
}

static void on_wake(uv_async_t *waker)
{
    requests_review_woken(waker->data);
}

static void release_refusals(uv_timer_t *timer)
{
    Requests *all = timer->data;
    for (int i = 0; i < REFUSALS_A_MILLISECOND && !STAILQ_EMPTY(&all->held); i++) {
        Request *request = STAILQ_FIRST(&all->held);
        STAILQ_REMOVE_HEAD(&all->held, held_link);
        request->is_held = false;
        request_review(request);
    }
    if (STAILQ_EMPTY(&all->held))
        uv_timer_stop(timer);
}

/* Clients that ask again at once would otherwise fill the loop, and take a core from the lanes. */
static void hold_refusal(Request *request)
{
    Requests *all = request->all;
    if (STAILQ_EMPTY(&all->held))
        uv_timer_start(&all->refusal_timer, release_refusals, 1, 1);
    STAILQ_INSERT_TAIL(&all->held, request, held_link);
    request->is_held = true;
}

/* Whether nobody is left to wait for the request's work. */
static bool is_abandoned(const Request *request)
{
    return request->connection->all->gave_up || request->connection->has_left ||
           request->connection->is_late;
}

static void abandon(Request *request)
{
    Error why;
    if (request->connection->all->gave_up)
        error_format(&why, ERR_UNAVAILABLE, "the server stopped before the request could finish");
    else if (request->connection->has_left)
        error_format(&why, ERR_CANCELLED, "the client closed its side of the connection");
    else
        exchange_explain_lateness(&request->exchange, &why);
    exchange_fail(&request->exchange, &why);
}

static void compute_on_pool(void *context)
{
    exchange_compute(&((Request *)context)->exchange);
}

static void after_pool(void *context)
{
    Request *request = context;
    request->is_on_pool = false;
    request_review(request);
}

/* The answer is whole, so the time that is left is the reader's. */
static void start_sending(Request *request)
{
    if (request->is_sending)
        return;
    request->is_sending = true;
    connection_await_client(request->connection, request->all->api->settings->send_timeout);
    if (request->exchange.reply.status == 429 && request->connection->is_admitted)
        hold_refusal(request);
}

/* Takes the exchange as far as it can go now. Gives whether there is something to send. */
static bool advance(Request *request)
{
    Exchange *exchange = &request->exchange;
    while (exchange->stage != STAGE_ANSWERED) {
        const bool computes = exchange_computes(exchange);
        const size_t cost = computes ? exchange_cost(exchange) : 0;
        if (computes && !exchange->meter.is_cut_off && cost <= MOST_COST_ON_LOOP) {
            exchange_compute(exchange);
        } else if (is_abandoned(request)) {
            abandon(request);
        } else if (computes) {
            request->is_on_pool = true;
            work_pool_submit(&request->all->pool, &request->work, cost);
            return false;
        } else if (exchange->stage == STAGE_SUBMIT && !request->is_suspended) {
            /* The requests of one run of libmicrohttpd are submitted together, right after it, so
             * that a lane wakes once and finds them all. */
            add_woken(request);
            return false;
        } else if (exchange->stage == STAGE_SUBMIT) {
            exchange_submit(exchange, on_job_news, request);
            connection_shorten_wait(request->connection, exchange_seconds_left(exchange));
        } else {
            exchange_collect(exchange);
            if (exchange->stage == STAGE_RUN)
                return exchange->reply.is_stream &&
                       (!request->has_replied || exchange->reply.body.size > 0);
        }
    }
    start_sending(request);
    return !request->is_held;
}

static void suspend(Request *request)
{
    request->is_suspended = true;
    MHD_suspend_connection(request->connection->handle);
}

void request_review(void *context)
{
    Request *request = context;
    if (request->is_on_pool && is_abandoned(request)) {
        /* Work that has not started comes back at once, and other work at its next allocation. */
        request->exchange.meter.is_cut_off = true;
        request->is_on_pool = !work_pool_withdraw(&request->work);
    }
    if (request->is_on_pool)
        return;
    if (request->is_suspended) {
        if (!advance(request))
            return;
        request->is_suspended = false;
        MHD_resume_connection(request->connection->handle);
        driver_mark_due(request->connection->all->driver);
    } else if (request->exchange.stage == STAGE_RUN) {
        /* A stream whose reader is behind. */
        if (is_abandoned(request))
            abandon(request);
        else
            exchange_collect(&request->exchange);
        if (request->exchange.stage != STAGE_RUN)
            start_sending(request);
    }
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    Request *request = context;
    if (request->is_suspended)
        return 0;
    if (request->exchange.reply.body.size == 0 && !advance(request)) {
        suspend(request);
        return 0;
    }
    const size_t size = reply_read_stream(&request->exchange.reply, out, room);
    return size > 0 ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result send_reply(Request *request)
{
    Connection *connection = request->connection;
    const Reply *reply = &request->exchange.reply;
    struct MHD_Response *response =
        reply->is_stream ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
                                                             read_stream, request, NULL)
                         : MHD_create_response_from_buffer(reply->body.size, reply->body.data,
                                                           MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    bool ok = (!request->all->api->stopping && connection->is_admitted) ||
              MHD_add_response_header(response, "Connection", "close");
    for (size_t i = 0; ok && i < reply->header_count; i++)
        ok = MHD_add_response_header(response, reply->headers[i].name, reply->headers[i].value);
    ok = ok && MHD_queue_response(connection->handle, reply->status, response);
    MHD_destroy_response(response);
    request->has_replied = true;
    return ok ? MHD_YES : MHD_NO;
}

static const char *find_header(void *handle, const char *name)
{
    return MHD_lookup_connection_value(handle, MHD_HEADER_KIND, name);
}

static const char *find_argument(void *handle, const char *name)
{
    return MHD_lookup_connection_value(handle, MHD_GET_ARGUMENT_KIND, name);
}

static bool is_too_much_to_drop(const Request *request, size_t size)
{
    return size > exchange_body_limit(&request->exchange) + MAX_DROPPED;
}

/* An hour of sound takes minutes on a home line, so each part that comes earns it more time. */
static void extend_upload(Request *request, size_t size)
{
    if (!exchange_uploads(&request->exchange) || request->exchange.stage != STAGE_RECEIVE)
        return;
    const size_t earned = (request->received + size) / UPLOAD_BYTES_A_SECOND -
                          request->received / UPLOAD_BYTES_A_SECOND;
    connection_extend_wait(request->connection, earned);
}

/* A reply from here closes the connection, with the body unread. */
static enum MHD_Result open_request(Requests *all, Connection *connection, const RequestHead *head,
                                    void **slot)
{
    Error err;
    Request *request = *slot = connection->request = mem_alloc(1, sizeof *request, &err);
    if (!request)
        return MHD_NO;
    request->all = all;
    request->connection = connection;
    request->work = (PoolWork){.run = compute_on_pool, .done = after_pool, .context = request};
    all->count++;
    exchange_open(&request->exchange, all->api, head);
    if (!head_check_headers(connection->handle, &request->exchange.reply)) {
        request->exchange.stats.status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
        return MHD_NO;
    }
    if (!head_check_framing(connection->handle, &err)) {
        exchange_fail(&request->exchange, &err);
        return send_reply(request);
    }
    if (!connection_admit(connection))
        exchange_turn_away(&request->exchange, connection->all->limit);
    if (request->exchange.stage != STAGE_ANSWERED)
        return MHD_YES;
    const char *length = find_header(connection->handle, "Content-Length");
    const bool at_once = find_header(connection->handle, "Expect") ||
                         (length && is_too_much_to_drop(request, strtoull(length, NULL, 10)));
    return at_once ? send_reply(request) : MHD_YES;
}

enum MHD_Result request_on_data(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *size, void **slot)
{
    (void)version;
    Request *request = *slot;
    if (!request) {
        Connection *connection = connection_of(handle);
        const RequestHead head = {method, path, find_header, handle, find_argument};
        return connection ? open_request(context, connection, &head, slot) : MHD_NO;
    }
    if (request->is_suspended)
        return MHD_YES;
    if (*size > 0) {
        exchange_receive(&request->exchange, data, *size);
        extend_upload(request, *size);
        request->received += *size;
        *size = 0;
        return is_too_much_to_drop(request, request->received) ? MHD_NO : MHD_YES;
    }
    if (!request->is_received)
        connection_await_server(request->connection);
    request->is_received = true;
    exchange_end_body(&request->exchange);
    if (advance(request))
        return send_reply(request);
    suspend(request);
    return MHD_YES;
}

void request_on_completed(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_RequestTerminationCode reason)
{
    (void)handle;
    Requests *all = context;
    Request *request = *slot;
    if (!request)
        return;
    exchange_end(&request->exchange, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    log_request(&request->exchange);
    exchange_close(&request->exchange);
    take_woken(all, request);
    request->connection->request = NULL;
    connection_await_request(request->connection);
    all->count--;
    free(request);
    *slot = NULL;
}

int requests_start(Requests *requests, Api *api, uv_loop_t *loop)
{
    *requests = (Requests){.api = api, .wake_lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&requests->woken);
    STAILQ_INIT(&requests->held);
    work_pool_open(&requests->pool, loop);
    requests->waker.data = requests->refusal_timer.data = requests;
    uv_timer_init(loop, &requests->refusal_timer);
    return uv_async_init(loop, &requests->waker, on_wake);
}
