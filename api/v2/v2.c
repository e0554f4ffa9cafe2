#include "api/v2/v2.h"

#include <stdlib.h>
#include <string.h>

#include "api/codec/json_writer.h"

enum {
    MAX_ID_BYTES = 1024 /* it is repeated in each result and event */
};

static bool read_head(Exchange *exchange, const RequestHead *head, Error *err)
{
    const char *json_size = request_header(head, JSON_SIZE_HEADER);
    exchange->has_binary = json_size != NULL;
    if (json_size && (!*json_size || json_size[strspn(json_size, "0123456789")]))
        return error_set(err, ERR_INVALID,
                         JSON_SIZE_HEADER " must be a number of bytes, not '%.40s'", json_size);
    exchange->json_size = json_size ? strtoull(json_size, NULL, 10) : 0;
    return true;
}

static bool read_body(Exchange *exchange, Error *err)
{
    if (exchange->json_size > exchange->body.size)
        return error_set(err, ERR_INVALID, JSON_SIZE_HEADER " is %zu, but the body has %zu bytes",
                         exchange->json_size, exchange->body.size);
    const char *id = NULL;
    if (!request_json_parse(exchange->body.data, exchange->json_size,
                            exchange->api->settings->max_json_depth, &exchange->json, err) ||
        !json_read_string(json_get(exchange->json.root, "id"), &id, err))
        return false;
    if (id && strlen(id) > MAX_ID_BYTES)
        return error_set(err, ERR_INVALID, "'id' may have at most %d bytes", MAX_ID_BYTES);
    exchange->id = id ? arena_copy(&exchange->arena, id, strlen(id), err) : NULL;
    return !id || exchange->id;
}

static void put_error(Reply *reply, unsigned status, const Error *err)
{
    (void)status;
    json_put_message(&reply->body, "error", err->message);
}

const Dialect dialect_v2 = {.path_prefix = "",
                            .key_header = "Authorization",
                            .key_scheme = "Bearer",
                            .wrong_key_status = 401,
                            .read_head = read_head,
                            .read_body = read_body,
                            .put_error = put_error};

void v2_put_identity(Exchange *exchange)
{
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{");
    json_put_member(out, "id", exchange->id);
    json_put_member(out, "model_name", exchange->served.name);
    json_put_key(out, "model_version");
    buffer_append_text(out, "\"");
    json_put_integer(out, exchange->served.version);
    buffer_append_text(out, "\"");
}
