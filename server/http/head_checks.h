/* Checks of a request's head that libmicrohttpd lacks. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#include "api/http/reply.h"
#include "engine/base/error.h"

enum {
    CONNECTION_BYTES = 32 * 1024 /* for the heads of a request and its reply, and for each read */
};

/* libmicrohttpd refuses a head that overflows those bytes, but gives no reply to one that nearly
 * fills them. These then send 414 or 431, shut the socket down, and give false. */
bool head_check_target(struct MHD_Connection *handle, const char *target);
bool head_check_headers(struct MHD_Connection *handle, const Reply *reply);

/* libmicrohttpd would wait for ever on codings other than chunked. It takes the first of two
 * lengths, and overlooks one with a space before its colon, where a proxy may do otherwise. */
bool head_check_framing(struct MHD_Connection *handle, Error *err);
