/* Assertions on tensors. A failure prints both, and says where they first differ. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/tensor/tensor.h"

typedef bool ElementsMatch(const Tensor *got, const Tensor *expected, size_t index);

/* The same type and shape, and elements that match. */
void assert_tensors_match(const char *what, const Tensor *got, const Tensor *expected,
                          ElementsMatch *match);

/* Bit for bit. */
void assert_tensors_equal(const char *what, const Tensor *got, const Tensor *expected);
