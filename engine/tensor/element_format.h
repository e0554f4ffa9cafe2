/* How numpy spells a tensor's elements: floats with the fewest digits that tell them apart, up to
 * eight decimals, and all numbers padded so that their points line up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/buffer.h"
#include "engine/tensor/tensor.h"

/* Starts as {.tensor = ...}. Give each element that will show to element_format_range, and then
 * each to element_format_measure. */
typedef struct {
    const Tensor *tensor;
    double least; /* of the finite magnitudes other than zero */
    double most;
    int whole_width; /* with the sign */
    int decimals;
    int exponent_digits;
    int special_width; /* of "nan", "inf" and "-inf" */
} ElementFormat;

void element_format_range(ElementFormat *format, size_t index);
void element_format_measure(ElementFormat *format, size_t index);
void element_format_write(const ElementFormat *format, size_t index, Buffer *out);
