#include "api/http/key_check.h"

#include <stdio.h>
#include <string.h>

#include "api/codec/request_fields.h"
#include "engine/base/sizes.h"

enum {
    MAX_KEYLESS_BODY = MEBIBYTE,
    KEYLESS_SHARE = 8, /* all such bodies may take one part in this many of the bytes in flight */
};

static bool explain_refusal(const Dialect *dialect, Error *err)
{
    error_format(err, ERR_FORBIDDEN,
                 "the API key is missing or wrong; send the header '%s: %s KEY'",
                 dialect->key_header, dialect->key_scheme);
    const size_t size = strlen(err->message);
    if (dialect->key_field)
        snprintf(err->message + size, sizeof err->message - size,
                 ", or '%s' in an uncompressed body of up to %d MiB", dialect->key_field,
                 MAX_KEYLESS_BODY / MEBIBYTE);
    return false;
}

bool key_check_head(Exchange *exchange, const RequestHead *head)
{
    const Dialect *dialect = exchange->dialect;
    const ApiKeys *keys = &exchange->api->keys;
    if (api_keys_accept(keys, dialect->key_scheme, request_header(head, dialect->key_header)))
        return true;
    if (dialect->key_field && exchange->route) {
        if (api_keys_hold(keys, request_argument(head, dialect->key_field)))
            return true;
        exchange->awaits_key = !request_header(head, "Content-Encoding");
        exchange->keyless_meter.quota = &exchange->api->keyless;
        if (exchange->awaits_key)
            return true;
    }
    Error err;
    explain_refusal(dialect, &err);
    exchange_fail_with_status(exchange, &err, dialect->wrong_key_status);
    reply_set_header(&exchange->reply, "WWW-Authenticate", dialect->key_scheme);
    return false;
}

bool key_check_room(Exchange *exchange, size_t size, Error *err)
{
    if (size > MAX_KEYLESS_BODY - exchange->body.size)
        return explain_refusal(exchange->dialect, err);
    Api *api = exchange->api;
    api->keyless.limit = api->in_flight.limit / KEYLESS_SHARE;
    return meter_add(&exchange->keyless_meter, size) ||
           error_set(err, ERR_BUSY,
                     "too many bytes wait to be searched for a key; try again soon, or send the "
                     "key in the header '%s'",
                     exchange->dialect->key_header);
}

bool key_check_body(Exchange *exchange, Error *err)
{
    Buffer key = {0};
    exchange->awaits_key = !request_fields_peek(&exchange->body, exchange->content_type,
                                                exchange->dialect->key_field, &key) ||
                           !api_keys_hold(&exchange->api->keys, buffer_text(&key));
    buffer_free(&key);
    meter_remove(&exchange->keyless_meter, SIZE_MAX);
    return !exchange->awaits_key || explain_refusal(exchange->dialect, err);
}
