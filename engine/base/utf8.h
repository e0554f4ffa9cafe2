#pragma once

#include <stddef.h>

/* The length of the longest prefix that is whole, valid UTF-8. */
size_t utf8_valid_prefix(const char *text, size_t size);

size_t utf8_char_count(const char *text, size_t size);

/* The length of the byte order mark that starts the text: 3 or 0. */
size_t utf8_bom_size(const char *text, size_t size);
