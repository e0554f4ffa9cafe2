/* Operations on two tensors that broadcast together, for every type. */
#pragma once

#include "engine/ops/general/arguments.h"

/* Computes an interval of `out`, which may be `a`. Integers wrap around, and dividing them by zero
 * fails. */
bool binary_apply(const Kernels *kernels, Binary operation, const Tensor *out, const Tensor *a,
                  const Tensor *b, Interval interval, Error *err);

/* The same for `n` dense elements of one type, and an operation that keeps it and cannot fail. */
void binary_apply_dense(const Kernels *kernels, Binary operation, DType dtype, void *out,
                        const void *a, const void *b, size_t n);
