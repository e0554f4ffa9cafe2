/* What an exchange may hold, and whether it may start. */
#pragma once

#include "api/exchange.h"

/* Fails with ERR_BUSY when the exchange's job would find the queue full. It also brings the default
 * limits on memory in line with the models that are loaded now. */
bool limits_admit(Exchange *exchange, Error *err);

/* Makes room for `size` more bytes of the body, unless others' answers could need it. */
bool limits_reserve_body(Exchange *exchange, size_t size, Error *err);

/* Between these two, what this thread allocates counts as bytes in flight. The second passes on
 * `ok`, and explains a failure that the limit caused. */
void limits_start_metering(Exchange *exchange);
bool limits_stop_metering(const Exchange *exchange, bool ok, Error *err);

/* Fails with ERR_TIMEOUT once the request's own "timeout" has passed. */
bool limits_check_timeout(const Exchange *exchange, Error *err);

/* For an exchange that is answered: counts only what it still holds. */
void limits_settle(Exchange *exchange);
