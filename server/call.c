/* A call is one request on a connection. It is suspended while it waits for libuv's pool or for its
 * job, and libmicrohttpd never ends a suspended connection, so a call outlives both. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "server/connection.h"
#include "server/http/head_limit.h"
#include "server/log.h"

enum {
    STREAM_BLOCK = 4096,
    /* Many clients read no reply until they have sent everything, so a refused body is read and
     * dropped, up to this much past the limit. */
    MAX_DROPPED = 256 * MEBIBYTE,
};

struct Call {
    Connection *connection;
    Exchange exchange;
    size_t received; /* of the body */
    bool is_received;
    bool is_suspended;
    bool is_on_pool; /* the exchange belongs to another thread */
    bool has_replied;
    bool is_sending; /* an answer that is whole */
    bool is_late;    /* past --run-timeout, or its own timeout */
    PoolWork work;

    bool is_woken; /* under the wake lock, like the link */
    TAILQ_ENTRY(Call) link;
};

static void add_woken(Call *call)
{
    Http *http = call->connection->http;
    pthread_mutex_lock(&http->wake_lock);
    if (!call->is_woken)
        TAILQ_INSERT_TAIL(&http->woken, call, link);
    call->is_woken = true;
    pthread_mutex_unlock(&http->wake_lock);
}

static void on_job_news(void *context)
{
    Call *call = context;
    add_woken(call);
    uv_async_send(&call->connection->http->waker);
}

/* Takes `call` off the list of woken calls or, given NULL, the first that is there. */
static Call *take_woken(Http *http, Call *call)
{
    pthread_mutex_lock(&http->wake_lock);
    call = call ? call : TAILQ_FIRST(&http->woken);
    if (call && call->is_woken) {
        TAILQ_REMOVE(&http->woken, call, link);
        call->is_woken = false;
    }
    pthread_mutex_unlock(&http->wake_lock);
    return call;
}

/* Calls that wake meanwhile wait for the loop's next turn, or busy streams would keep it here. */
void calls_on_wake(uv_async_t *waker)
{
    Http *http = waker->data;
    pthread_mutex_lock(&http->wake_lock);
    const Call *last = TAILQ_LAST(&http->woken, CallList);
    pthread_mutex_unlock(&http->wake_lock);
    for (Call *call = NULL; call != last;) {
        call = take_woken(http, NULL);
        call_review(call);
    }
}

/* Whether nobody is left to wait for the call's work. */
static bool is_abandoned(const Call *call)
{
    return call->connection->http->gave_up || call->connection->has_left || call->is_late;
}

static void abandon(Call *call)
{
    Error why;
    if (call->connection->http->gave_up)
        error_format(&why, ERR_UNAVAILABLE, "the server stopped before the request could finish");
    else if (call->connection->has_left)
        error_format(&why, ERR_CANCELLED, "the client closed its side of the connection");
    else
        exchange_explain_lateness(&call->exchange, &why);
    exchange_fail(&call->exchange, &why);
}

static void compute_on_pool(void *context)
{
    exchange_compute(&((Call *)context)->exchange);
}

static void after_pool(void *context)
{
    Call *call = context;
    call->is_on_pool = false;
    call_review(call);
}

/* The answer is whole, so the time that is left is the reader's. */
static void start_sending(Call *call)
{
    if (call->is_sending)
        return;
    call->is_sending = true;
    connection_allow(call->connection, call->connection->http->api->settings->send_timeout);
    if (call->exchange.reply.status == 429 && call->connection->has_place)
        connection_hold_refusal(call->connection);
}

/* Takes the exchange as far as it can go now. Gives whether there is something to send. */
static bool advance(Call *call)
{
    Exchange *exchange = &call->exchange;
    while (exchange->stage != STAGE_ANSWERED) {
        const bool computes = exchange_computes(exchange);
        const size_t cost = computes ? exchange_cost(exchange) : 0;
        if (computes && !exchange->meter.is_cut_off && cost <= MOST_COST_ON_LOOP) {
            exchange_compute(exchange);
        } else if (is_abandoned(call)) {
            abandon(call);
        } else if (computes) {
            call->is_on_pool = true;
            work_pool_submit(&call->connection->http->pool, &call->work, cost);
            return false;
        } else if (exchange->stage == STAGE_SUBMIT && !call->is_suspended) {
            /* The requests of one run of libmicrohttpd are submitted together, right after it, so
             * that a lane wakes once and finds them all. */
            add_woken(call);
            return false;
        } else if (exchange->stage == STAGE_SUBMIT) {
            exchange_submit(exchange, on_job_news, call);
            connection_allow_at_most(call->connection, exchange_seconds_left(exchange));
        } else {
            exchange_collect(exchange);
            if (exchange->stage == STAGE_RUN)
                return exchange->reply.is_stream &&
                       (!call->has_replied || exchange->reply.body.size > 0);
        }
    }
    start_sending(call);
    return !call->connection->is_held;
}

static void suspend(Call *call)
{
    call->is_suspended = true;
    MHD_suspend_connection(call->connection->handle);
}

void call_review(Call *call)
{
    if (call->is_on_pool && is_abandoned(call)) {
        /* Work that has not started comes back at once, and other work at its next allocation. */
        call->exchange.meter.is_cut_off = true;
        call->is_on_pool = !work_pool_withdraw(&call->work);
    }
    if (call->is_on_pool)
        return;
    if (call->is_suspended) {
        if (!advance(call))
            return;
        call->is_suspended = false;
        MHD_resume_connection(call->connection->handle);
        http_mark_due(call->connection->http);
    } else if (call->exchange.stage == STAGE_RUN) {
        /* A stream whose reader is behind. */
        if (is_abandoned(call))
            abandon(call);
        else
            exchange_collect(&call->exchange);
        if (call->exchange.stage != STAGE_RUN)
            start_sending(call);
    }
}

bool call_expire(Call *call)
{
    if (!call->is_received || call->is_sending)
        return false;
    call->is_late = true;
    call_review(call);
    return true;
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    Call *call = context;
    if (call->is_suspended)
        return 0;
    if (call->exchange.reply.body.size == 0 && !advance(call)) {
        suspend(call);
        return 0;
    }
    const size_t size = reply_read_stream(&call->exchange.reply, out, room);
    return size > 0 ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result send_reply(Call *call)
{
    Connection *connection = call->connection;
    const Reply *reply = &call->exchange.reply;
    struct MHD_Response *response =
        reply->is_stream ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
                                                             read_stream, call, NULL)
                         : MHD_create_response_from_buffer(reply->body.size, reply->body.data,
                                                           MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    bool ok = (!connection->http->api->stopping && connection->has_place) ||
              MHD_add_response_header(response, "Connection", "close");
    for (size_t i = 0; ok && i < reply->header_count; i++)
        ok = MHD_add_response_header(response, reply->headers[i].name, reply->headers[i].value);
    ok = ok && MHD_queue_response(connection->handle, reply->status, response);
    MHD_destroy_response(response);
    call->has_replied = true;
    return ok ? MHD_YES : MHD_NO;
}

static const char *find_header(void *handle, const char *name)
{
    return MHD_lookup_connection_value(handle, MHD_HEADER_KIND, name);
}

/* Counts the headers that say where the body ends, and stops at one that is unclear. */
static enum MHD_Result count_framing(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    size_t *count = context;
    const bool is_coding = strcasecmp(name, "Transfer-Encoding") == 0;
    if (strpbrk(name, " \t") || (is_coding && strcasecmp(value, "chunked") != 0))
        *count = SIZE_MAX;
    else
        *count += is_coding || strcasecmp(name, "Content-Length") == 0;
    return *count <= 1 ? MHD_YES : MHD_NO;
}

/* libmicrohttpd would wait for ever on other codings. It takes the first of two lengths, and
 * overlooks one with a space before its colon, where a proxy may do otherwise. */
static bool check_framing(struct MHD_Connection *handle, Error *err)
{
    size_t count = 0;
    MHD_get_connection_values(handle, MHD_HEADER_KIND, count_framing, &count);
    return count <= 1 || error_set(err, ERR_INVALID,
                                   "send one Content-Length or 'Transfer-Encoding: chunked', and "
                                   "no header with a space in its name");
}

static bool is_too_much_to_drop(const Call *call, size_t size)
{
    return size > call->connection->http->api->settings->max_body_size + MAX_DROPPED;
}

/* A reply from here closes the connection, with the body unread. */
static enum MHD_Result open_call(Connection *connection, const RequestHead *head, void **slot)
{
    Error err;
    Call *call = *slot = connection->call = mem_alloc(1, sizeof *call, &err);
    if (!call)
        return MHD_NO;
    call->connection = connection;
    call->work = (PoolWork){.run = compute_on_pool, .done = after_pool, .context = call};
    connection->http->call_count++;
    exchange_open(&call->exchange, connection->http->api, head);
    if (!head_limit_check_headers(connection->handle, &call->exchange.reply)) {
        call->exchange.stats.status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
        return MHD_NO;
    }
    if (!check_framing(connection->handle, &err)) {
        exchange_fail(&call->exchange, &err);
        return send_reply(call);
    }
    if (!connection_take_place(connection))
        exchange_turn_away(&call->exchange, connection->http->place_count);
    if (call->exchange.stage != STAGE_ANSWERED)
        return MHD_YES;
    const char *length = find_header(connection->handle, "Content-Length");
    const bool at_once = find_header(connection->handle, "Expect") ||
                         (length && is_too_much_to_drop(call, strtoull(length, NULL, 10)));
    return at_once ? send_reply(call) : MHD_YES;
}

enum MHD_Result call_on_request(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *size, void **slot)
{
    (void)context, (void)version;
    Call *call = *slot;
    if (!call) {
        Connection *connection =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        const RequestHead head = {method, path, find_header, handle};
        return connection ? open_call(connection, &head, slot) : MHD_NO;
    }
    if (call->is_suspended)
        return MHD_YES;
    if (*size > 0) {
        exchange_receive(&call->exchange, data, *size);
        call->received += *size;
        *size = 0;
        return is_too_much_to_drop(call, call->received) ? MHD_NO : MHD_YES;
    }
    if (!call->is_received)
        connection_allow(call->connection, call->connection->http->api->settings->run_timeout);
    call->is_received = true;
    exchange_end_body(&call->exchange);
    if (advance(call))
        return send_reply(call);
    suspend(call);
    return MHD_YES;
}

void call_on_completed(void *context, struct MHD_Connection *handle, void **slot,
                       enum MHD_RequestTerminationCode reason)
{
    (void)handle;
    Http *http = context;
    Call *call = *slot;
    if (!call)
        return;
    exchange_end(&call->exchange, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    log_request(&call->exchange);
    exchange_close(&call->exchange);
    take_woken(http, call);
    call->connection->call = NULL;
    connection_await_request(call->connection);
    http->call_count--;
    free(call);
    *slot = NULL;
}
