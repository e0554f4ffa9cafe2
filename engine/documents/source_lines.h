/* A file's lines, which may end with LF, CRLF or CR. */
#pragma once

#include "engine/text/span.h"

/* Where the line that holds `at` ends, before its break. */
static inline size_t source_line_end(Span source, size_t at)
{
    while (at < source.size && source.data[at] != '\n' && source.data[at] != '\r')
        at++;
    return at;
}

/* Where the line after the one that holds `at` starts. */
static inline size_t source_next_line(Span source, size_t at)
{
    const size_t end = source_line_end(source, at);
    return end + (end < source.size) + span_starts_with(span_from(source, end), span_of("\r\n"));
}

static inline size_t source_break_count(Span text)
{
    size_t count = 0;
    for (size_t at = 0; source_line_end(text, at) < text.size; at = source_next_line(text, at))
        count++;
    return count;
}

/* From 1. It takes time, so it is for messages. */
static inline size_t source_line_number(Span source, size_t offset)
{
    return 1 + source_break_count(span_slice(source, 0, offset));
}

/* The break that ends the first line, for new lines to match. */
static inline Span source_line_break(Span source)
{
    const size_t end = source_line_end(source, 0);
    return end < source.size ? span_slice(source, end, source_next_line(source, end))
                             : span_of("\n");
}
