/* Borrowed runs of valid UTF-8, and their characters. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* U+2581, which stands for a space in SentencePiece vocabularies. */
#define SPACE_MARK "\xE2\x96\x81"

typedef struct {
    const char *data;
    size_t size;
} Span;

static inline Span span_of(const char *text)
{
    return (Span){text, strlen(text)};
}

static inline Span span_slice(Span text, size_t start, size_t end)
{
    return (Span){text.data + start, end - start};
}

static inline Span span_from(Span text, size_t start)
{
    return span_slice(text, start, text.size);
}

static inline bool span_starts_with(Span text, Span prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool span_equals(Span a, Span b)
{
    return a.size == b.size && span_starts_with(a, b);
}

/* Orders by bytes, as strcmp does. */
static inline int span_compare(Span a, Span b)
{
    const int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* The offset of the first `part` at or after `from`, or the text's size. */
static inline size_t span_find(Span text, size_t from, Span part)
{
    const char *found = memmem(text.data + from, text.size - from, part.data, part.size);
    return found ? (size_t)(found - text.data) : text.size;
}

/* The offset after the character that starts at `at`. */
static inline size_t char_end(Span text, size_t at)
{
    const unsigned char lead = (unsigned char)text.data[at];
    return at + 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
}

/* The offset of the character that ends at `end`. */
static inline size_t char_start(Span text, size_t end)
{
    size_t at = end - 1;
    while (((unsigned char)text.data[at] & 0xC0) == 0x80)
        at--;
    return at;
}

/* The code point that starts at `at`. */
static inline int32_t char_at(Span text, size_t at)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (bytes[at] < 0x80)
        return bytes[at];
    const size_t end = char_end(text, at);
    int32_t code = bytes[at] & 0x7F >> (end - at);
    while (++at < end)
        code = code << 6 | (bytes[at] & 0x3F);
    return code;
}

/* Unicode's White_Space. */
static inline bool char_is_space(int32_t code)
{
    if (code < 0x80)
        return code == ' ' || (code >= '\t' && code <= '\r');
    return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
           code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

/* The end of the white space that starts at `at`. */
static inline size_t spaces_end(Span text, size_t at)
{
    while (at < text.size && char_is_space(char_at(text, at)))
        at = char_end(text, at);
    return at;
}

/* The start of the white space that ends at `end`, going back no further than `least`. */
static inline size_t spaces_start(Span text, size_t least, size_t end)
{
    while (end > least && char_is_space(char_at(text, char_start(text, end))))
        end = char_start(text, end);
    return end;
}

static inline Span span_trim(Span text)
{
    const size_t start = spaces_end(text, 0);
    return span_slice(text, start, spaces_start(text, start, text.size));
}

/* Whether it has only white space and characters of no width, such as U+200B and U+FEFF. */
static inline bool span_is_blank(Span text)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        const bool is_invisible =
            (code >= 0x200B && code <= 0x200F) || code == 0x2060 || code == 0xFEFF || code == 0xAD;
        if (!is_invisible && !char_is_space(code))
            return false;
    }
    return true;
}

/* The first white space at or after `at`, or the text's end. */
static inline size_t word_end(Span text, size_t at)
{
    while (at < text.size && !char_is_space(char_at(text, at)))
        at = char_end(text, at);
    return at;
}
