/* Whether an exchange has a key. Where a dialect takes that in the body, a client without one gets
 * no more than a small body read and searched for it. */
#pragma once

#include "api/http/exchange.h"

/* Answers the exchange and gives false, unless its head has a key or its body still may. */
bool key_check_head(Exchange *exchange, const RequestHead *head);

/* For `size` more bytes of a body whose key is yet to be found. */
bool key_check_room(Exchange *exchange, size_t size, Error *err);

/* For such a body, once it is whole. */
bool key_check_body(Exchange *exchange, Error *err);
