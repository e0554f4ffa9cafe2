/* The server's log, on stderr. It never holds what a request says. */
#pragma once

#include "api/exchange.h"

/* From here on no line of stderr, whoever writes it, waits for its reader. With `as_json`, each is
 * an object. Call it before threads start. */
bool log_start(bool as_json, Error *err);

/* One line, after the time. A name in it cannot forge another. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Tells of a request that has ended, if --log-requests asks for it. */
void log_request(const Exchange *exchange);
