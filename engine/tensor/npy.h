#pragma once

#include <stdbool.h>

#include "engine/tensor/tensor.h"

/* Reads a file of numpy.save: booleans, numbers or fixed-width strings, in either order of axes or
 * of bytes. Release the data with free(). */
bool npy_read(const char *path, Tensor *out, Error *err);
