/* A tensor's elements as Triton's binary extension lays them out: little-endian and row-major, with
 * a 32-bit length before each BYTES element. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/buffer.h"
#include "engine/tensor/tensor.h"

/* Gives a described tensor its data, to be released with free(). */
bool tensor_read_binary(Bytes bytes, Tensor *tensor, Error *err);

size_t tensor_binary_size(const Tensor *tensor);
void tensor_write_binary(const Tensor *tensor, Buffer *out);
