/* The server's log, on stderr. It never holds what a request says. */
#pragma once

/* One line, after the time. Control characters become spaces, so a name cannot forge a line. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
