/* libmicrohttpd keeps a request's head, and builds its reply's, in one block of memory. It refuses
 * a head that overflows the block, but gives no reply to one that nearly fills it. These do. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#include "api/http/reply.h"

enum {
    CONNECTION_BYTES = 32 * 1024 /* that block, which also takes each read of a body */
};

/* Each gives false, having sent 414 or 431 and shut the socket down, if a reply would not fit. */
bool head_limit_check_target(struct MHD_Connection *handle, const char *target);
bool head_limit_check_headers(struct MHD_Connection *handle, const Reply *reply);
