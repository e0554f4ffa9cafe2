/* The server's log, on stderr. It never holds what a request says. */
#pragma once

#include "api/http/exchange.h"

/* From here on no line of stderr, whoever writes it, waits for its reader, and each has the format
 * of the settings. Call it before threads start. */
bool log_start(const Settings *settings, Error *err);

/* One line, after the time. A name in it cannot forge another. */
void log_at_level(const char *level, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define log_line(...) log_at_level("info", __VA_ARGS__)
#define log_error(...) log_at_level("error", __VA_ARGS__)

/* Tells of a request that has ended, if --log-requests asks for it. */
void log_request(const Exchange *exchange);
