/* Arithmetic on every numeric type without a loop for each: elements are widened a block at a time,
 * computed on, and narrowed again. */
#pragma once

#include "engine/ops/op.h"

enum {
    BLOCK = 256
};

typedef union {
    float floats[BLOCK];
    double reals[BLOCK];
    int64_t integers[BLOCK];
    uint64_t naturals[BLOCK];
} Block;

/* FP64, UINT64 or INT64: the one that holds every value of a numeric or BOOL type. */
DType dtype_widest(DType dtype);

/* Converts between numeric or BOOL types, as Cast does. Integers wrap around. Floats are truncated,
 * saturate at 64 bits and then wrap; NaN gives 0. */
void numbers_convert(const Kernels *kernels, void *out, DType to, const void *x, DType from,
                     size_t n);

/* Elements from `first` on, `step` apart, as a dense array of type `as`. It lies in the tensor if
 * it can, and else in the block, where it must fit. */
const void *numbers_read(const Kernels *kernels, Block *block, DType as, const Tensor *tensor,
                         ptrdiff_t first, ptrdiff_t step, size_t n);

/* Writes at most BLOCK elements of type `from` into the tensor. */
void numbers_write(const Kernels *kernels, const Tensor *tensor, ptrdiff_t first, ptrdiff_t step,
                   const void *numbers, DType from, size_t n);

static inline char *tensor_at(const Tensor *tensor, ptrdiff_t index)
{
    return (char *)tensor->data + index * (ptrdiff_t)dtype_size(tensor->dtype);
}
