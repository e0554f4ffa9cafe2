/* Steps over JSON text without building anything, or checking it. The text must have a NUL at or
 * after `end`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool json_is_space(char c)
{
    return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t');
}

static inline const char *json_skip_space(const char *at, const char *end)
{
    while (at < end && json_is_space(*at))
        at++;
    return at;
}

/* The end of the value that starts at `at`; `end` when it is not closed. */
const char *json_skip_value(const char *at, const char *end);

/* The elements of the list that starts at `at`. */
size_t json_count_elements(const char *at, const char *end);
