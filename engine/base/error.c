#include "engine/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/utf8.h"

/* Names from files and requests may hold any bytes, and truncation may cut a character. */
static void replace_invalid_bytes(char *message)
{
    const size_t size = strlen(message);
    size_t at = utf8_valid_prefix(message, size);
    while (at < size) {
        message[at] = '?';
        at += utf8_valid_prefix(message + at, size - at);
    }
}

void error_format(Error *err, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    replace_invalid_bytes(err->message);
    err->code = code;
}

void error_format_prefix(Error *err, const char *format, ...)
{
    char context[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    const Error cause = *err;
    error_format(err, cause.code, "%s: %s", context, cause.message);
}

ErrorCode error_code_of(int error_number)
{
    if (error_number == ENOMEM)
        return ERR_NO_MEMORY;
    const bool may_pass =
        error_number == EAGAIN || error_number == EMFILE || error_number == ENFILE;
    return may_pass ? ERR_UNAVAILABLE : ERR_SYSTEM;
}
