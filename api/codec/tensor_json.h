/* A tensor's elements as JSON. */
#pragma once

#include <stdbool.h>

#include "engine/base/buffer.h"
#include "engine/tensor/tensor.h"

/* Gives a described tensor its data, to be released with free(), from a list that is flat or nested
 * to match its shape. The byte after `text` is no part of a number, and a NUL comes at or after it.
 */
bool tensor_read_json(Bytes text, Tensor *tensor, Error *err);

/* The shape that nested lists suggest, going by the first at each depth. */
bool tensor_json_shape(Bytes text, Shape *out, Error *err);

/* Appends a flat list. Fails for BYTES that are not UTF-8, which JSON cannot carry. */
bool tensor_write_json(const Tensor *tensor, Buffer *out, Error *err);
void tensor_write_json_numbers(const Tensor *tensor, Buffer *out);
