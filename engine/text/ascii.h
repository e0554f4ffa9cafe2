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
