/* For scanning text whose syntax is in ASCII. */
#pragma once

#include "engine/text/span.h"

/* NUL outside the text, which includes the offset 0 - 1. */
static inline char byte_at(Span text, size_t at)
{
    return at < text.size ? text.data[at] : (char)'\0';
}

static inline bool is_one_of(int32_t code, const char *ascii)
{
    return code > 0 && code < 0x80 && strchr(ascii, code);
}

static inline bool span_is_made_of(Span text, const char *ascii)
{
    size_t at = 0;
    while (at < text.size && is_one_of(text.data[at], ascii))
        at++;
    return at == text.size;
}

static inline bool span_is_ascii(Span text)
{
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] & 0x80)
            return false;
    }
    return true;
}
