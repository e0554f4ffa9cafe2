/* Errors are values. A function that can fail returns false (or NULL) and fills an Error. */
#pragma once

#include <stdbool.h>

typedef enum {
    ERR_NONE,
    ERR_INVALID,     /* the request or argument is wrong */
    ERR_UNSUPPORTED, /* valid, but beyond what beamd does */
    ERR_TOO_LARGE,   /* a body past its limit */
    ERR_NOT_FOUND,
    ERR_FORBIDDEN, /* by the server's settings */
    ERR_BAD_MODEL,
    ERR_BUSY,        /* try again soon */
    ERR_UNAVAILABLE, /* loading or stopping */
    ERR_CANCELLED,
    ERR_TIMEOUT,
    ERR_NO_MEMORY,
    ERR_SYSTEM, /* a file, socket or thread failed */
} ErrorCode;

/* The message is for the user: it names the thing and, where it can, the fix. It is always valid
 * UTF-8, and has room for a list such as a model's language codes. */
typedef struct {
    ErrorCode code;
    char message[2560];
} Error;

void error_format(Error *err, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_format_prefix(Error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a failed system call: ERR_SYSTEM, unless it lacked something that may be there later. */
ErrorCode error_code_of(int error_number);

static inline bool error_failure(void)
{
    return false;
}

/* Both give false, for `return error_set(...)`. They are macros so that analysers see that. */
#define error_set(err, ...) (error_format(err, __VA_ARGS__), error_failure())
/* Puts "context: " before the message. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_failure())
