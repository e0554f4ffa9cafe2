#include "api/codec/json_scan.h"

#include <string.h>

/* The first of `stops`, or a NUL. The C library scans many bytes at a time. */
static const char *find_any(const char *at, const char *end, const char *stops)
{
    at += strcspn(at, stops);
    return at < end ? at : end;
}

static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end; at += 2) {
        at = find_any(at, end, "\"\\");
        if (at == end || *at != '\\')
            return at < end && *at == '"' ? at + 1 : end;
        if (end - at < 2)
            break;
    }
    return end;
}

const char *json_skip_value(const char *at, const char *end)
{
    if (*at == '"')
        return skip_string(at, end);
    if (*at != '[' && *at != '{')
        return find_any(at, end, ",]} \n\r\t");
    ptrdiff_t depth = 0;
    while (at < end && *at) {
        if (*at == '"') {
            at = skip_string(at, end);
        } else {
            depth += *at == '[' || *at == '{' ? 1 : -1;
            at++;
            if (depth == 0)
                return at;
        }
        at = find_any(at, end, "[]{}\"");
    }
    return end;
}

size_t json_count_elements(const char *at, const char *end)
{
    size_t count = 0;
    do {
        at = json_skip_space(at + 1, end);
        if (at == end || *at == ']')
            break;
        count++;
        at = json_skip_space(json_skip_value(at, end), end);
    } while (at < end && *at == ',');
    return count;
}
