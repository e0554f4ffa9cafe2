#include "engine/base/utf8.h"

#include <string.h>
#include <utf8proc.h>

size_t utf8_valid_prefix(const char *text, size_t size)
{
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text;
    size_t at = 0;
    while (at < size) {
        utf8proc_int32_t character;
        const utf8proc_ssize_t length =
            bytes[at] < 0x80
                ? 1
                : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(size - at), &character);
        if (length < 0)
            break;
        at += (size_t)length;
    }
    return at;
}

size_t utf8_char_count(const char *text, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += (text[i] & 0xC0) != 0x80;
    return count;
}

size_t utf8_bom_size(const char *text, size_t size)
{
    return size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
