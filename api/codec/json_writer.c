#include "api/codec/json_writer.h"

#include <string.h>

#include "api/codec/decimal.h"
#include "engine/base/utf8.h"

static void put_escaped(Buffer *out, const char *text, size_t size)
{
    size_t start = 0;
    for (size_t at = 0; at < size; at++) {
        const unsigned char c = (unsigned char)text[at];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        buffer_append(out, text + start, at - start);
        start = at + 1;
        if (c == '\n')
            buffer_append_text(out, "\\n");
        else if (c < ' ')
            buffer_printf(out, "\\u%04x", c);
        else
            buffer_append_text(out, c == '"' ? "\\\"" : "\\\\");
    }
    buffer_append(out, text + start, size - start);
}

void json_put_string(Buffer *out, const char *text, size_t size)
{
    buffer_append_text(out, "\"");
    for (size_t at = 0; at < size; at++) {
        const size_t valid = utf8_valid_prefix(text + at, size - at);
        put_escaped(out, text + at, valid);
        at += valid;
        if (at < size)
            buffer_append_text(out, "\\ufffd");
    }
    buffer_append_text(out, "\"");
}

void json_put_text(Buffer *out, const char *text)
{
    json_put_string(out, text, strlen(text));
}

void json_put_integer(Buffer *out, int64_t value)
{
    char text[DECIMAL_ROOM];
    buffer_append(out, text, (size_t)(decimal_write_signed(text, value) - text));
}

void json_put_float(Buffer *out, float value)
{
    char text[DECIMAL_ROOM];
    buffer_append(out, text, (size_t)(decimal_write_floats(text, &value, 1) - 1 - text));
}

void json_put_shape(Buffer *out, const Shape *shape)
{
    buffer_append_text(out, shape->rank == UNKNOWN_RANK ? "[-1" : "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        json_put_comma(out);
        json_put_integer(out, shape->dims[axis]);
    }
    buffer_append_text(out, "]");
}

void json_put_comma(Buffer *out)
{
    if (out->size > 0 && out->data[out->size - 1] != '[' && out->data[out->size - 1] != '{')
        buffer_append_text(out, ",");
}

void json_put_key(Buffer *out, const char *key)
{
    json_put_comma(out);
    buffer_append_text(out, "\"");
    buffer_append_text(out, key);
    buffer_append_text(out, "\":");
}

void json_put_member(Buffer *out, const char *key, const char *text)
{
    if (!text)
        return;
    json_put_key(out, key);
    json_put_text(out, text);
}

void json_put_message(Buffer *out, const char *key, const char *text)
{
    buffer_append_text(out, "{");
    json_put_member(out, key, text);
    buffer_append_text(out, "}");
}
