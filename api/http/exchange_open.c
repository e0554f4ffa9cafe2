/* An exchange before its body: whether the request is let in, and what its head asks for. */
#include <stdlib.h>
#include <string.h>

#include "api/http/exchange.h"
#include "api/http/key_check.h"
#include "api/http/limits.h"

static bool read_headers(Exchange *exchange, const RequestHead *head, Error *err)
{
    /* Its body means nothing and is dropped, so a probe, which needs no key, can take no room. */
    if (strcmp(exchange->route->method, "GET") == 0 &&
        !(exchange->route->flags & ROUTE_READS_BODY)) {
        exchange->stage = STAGE_DECODE;
        return true;
    }
    const char *length = request_header(head, "Content-Length");
    /* A client that may have no key is given no room in advance. */
    const size_t size = length && !exchange->awaits_key ? strtoull(length, NULL, 10) : 0;
    if (!limits_reserve_body(exchange_body_limit(exchange), &exchange->body, &exchange->meter, size,
                             err))
        return false;

    exchange->content_type = request_header(head, "Content-Type");
    exchange->user_agent = request_header(head, "User-Agent");
    const char *coding = request_header(head, "Content-Encoding");
    exchange->body_coding = coding_from_name(coding);
    if (exchange->body_coding == CODING_UNKNOWN)
        return error_set(err, ERR_UNSUPPORTED,
                         "Content-Encoding '%.40s' is not supported; use gzip or deflate", coding);

    /* Compressing is far slower than a local network. Libraries that list every coding that they
     * know do not get it; a client that asks for one does. */
    const Coding accepted = coding_from_name(request_header(head, "Accept-Encoding"));
    if (exchange->route->flags & ROUTE_COMPRESSES && accepted != CODING_UNKNOWN)
        exchange->reply_coding = accepted;
    return !exchange->dialect->read_head || exchange->dialect->read_head(exchange, head, err);
}

static bool find_model(Exchange *exchange, const RouteMatch *match, Error *err)
{
    const unsigned flags = exchange->route->flags;
    if (!(flags & ROUTE_ORDERS)) {
        if (!match->model[0] || registry_acquire(exchange->api->registry, match->model,
                                                 match->version, &exchange->served, err))
            return true;
        if (err->code != ERR_UNAVAILABLE || !(flags & ROUTE_ANY_STATE))
            return false;
    }
    exchange->served.name = arena_copy(&exchange->arena, match->model, strlen(match->model), err);
    return exchange->served.name != NULL;
}

void exchange_open(Exchange *exchange, Api *api, const RequestHead *head)
{
    const char *method = strcmp(head->method, "HEAD") == 0 ? "GET" : head->method;
    RouteMatch match;
    Error err;
    const bool found = route_find(api->routes, method, head->path, &match, &err);
    const Route *route = match.route;
    *exchange = (Exchange){.api = api,
                           .route = route,
                           .dialect = match.dialect,
                           .file = match.file,
                           .streams = found && route->flags & ROUTE_STREAMS,
                           .meter.quota = &api->in_flight};
    Reply *reply = &exchange->reply;
    request_stats_start(&exchange->stats, &api->http_stats, request_header(head, "X-Request-Id"));
    reply_set_header(reply, "X-Request-Id", exchange->stats.id);
    const bool is_admitted = cors_admit(&api->cors, head, reply, &err);
    reply->lasting_count = reply->header_count;
    reply_reset(reply, 200);

    const bool is_public = found && route->flags & ROUTE_PUBLIC && !cors_is_preflight(head);
    if (!is_admitted && !is_public) {
        exchange_fail(exchange, &err);
        return;
    }
    if (cors_is_preflight(head)) {
        reply->status = 204;
        exchange->stage = STAGE_ANSWERED;
        return;
    }
    if (!is_public && !key_check_head(exchange, head))
        return;
    if (found && strcmp(route->method, method) != 0) {
        error_format(&err, ERR_INVALID, "this route takes %s, not %.20s", route->method, method);
        exchange_fail_with_status(exchange, &err, 405);
        reply_set_header(reply, "Allow", route->method);
    } else if (!found || !find_model(exchange, &match, &err) ||
               !limits_admit(api, exchange_job_model(exchange), &err) ||
               !read_headers(exchange, head, &err) ||
               !api_keys_identify(request_header(head, exchange->dialect->key_header),
                                  &exchange->owner, &err)) {
        exchange_fail(exchange, &err);
    }
}

void exchange_turn_away(Exchange *exchange, size_t limit)
{
    if (exchange->stage == STAGE_ANSWERED || exchange->route->flags & ROUTE_PUBLIC)
        return;
    Error err;
    error_format(&err, ERR_BUSY,
                 "%zu other connections are open (--max-connections); try again soon", limit);
    exchange_fail(exchange, &err);
}
