/* Appends JSON values to a buffer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/buffer.h"
#include "engine/tensor/tensor.h"

/* A quoted string, on one line. Bytes that are not UTF-8 become U+FFFD. */
void json_put_string(Buffer *out, const char *text, size_t size);
void json_put_text(Buffer *out, const char *text);

void json_put_integer(Buffer *out, int64_t value);
void json_put_float(Buffer *out, float value);

/* A list of dimensions. One of unknown rank has no spelling in the protocol, and gives [-1]. */
void json_put_shape(Buffer *out, const Shape *shape);

/* A comma, unless a list or an object has just been opened. */
void json_put_comma(Buffer *out);

/* `"key":`, after a comma where one is due. The key needs no escapes. */
void json_put_key(Buffer *out, const char *key);

/* A key and its string, unless that is NULL. */
void json_put_member(Buffer *out, const char *key, const char *text);

/* An object with that one member. */
void json_put_message(Buffer *out, const char *key, const char *text);
