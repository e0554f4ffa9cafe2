#include "api/http/reply.h"

#include <string.h>

#include "engine/base/sizes.h"

void reply_set_header(Reply *reply, const char *name, const char *value)
{
    size_t at = 0;
    while (at < reply->header_count && strcmp(reply->headers[at].name, name) != 0)
        at++;
    if (!value || !*value || at == MAX_REPLY_HEADERS)
        return;
    reply->header_count += at == reply->header_count;
    reply->headers[at] = (ReplyHeader){name, value};
}

void reply_reset(Reply *reply, unsigned status)
{
    buffer_free(&reply->body);
    reply->status = status;
    reply->header_count = reply->lasting_count;
    reply_set_header(reply, "Content-Type", "application/json");
}

void reply_set_stream_headers(Reply *reply)
{
    reply_set_header(reply, "Content-Type", "text/event-stream; charset=utf-8");
    reply_set_header(reply, "Cache-Control", "no-cache");
    reply_set_header(reply, "X-Accel-Buffering", "no"); /* or nginx holds the events back */
}

size_t reply_unsent_bytes(const Reply *reply)
{
    return reply->body.size - reply->sent;
}

size_t reply_read_stream(Reply *reply, char *out, size_t room)
{
    const size_t size = size_min(room, reply_unsent_bytes(reply));
    if (size == 0)
        return 0;
    memcpy(out, reply->body.data + reply->sent, size);
    reply->sent += size;
    const size_t rest = reply_unsent_bytes(reply);
    if (rest <= reply->sent) {
        memcpy(reply->body.data, reply->body.data + reply->sent, rest);
        buffer_resize(&reply->body, rest);
        reply->sent = 0;
    }
    return size;
}
