/* Operations on two tensors that broadcast together, for every type. */
#pragma once

#include "engine/ops/general/arguments.h"

/* The first ones are those that the `combine` kernel has. */
typedef enum {
    BINARY_ADD = COMBINE_ADD,
    BINARY_SUBTRACT = COMBINE_SUBTRACT,
    BINARY_MULTIPLY = COMBINE_MULTIPLY,
    BINARY_DIVIDE = COMBINE_DIVIDE,
    BINARY_MAX = COMBINE_MAX,
    BINARY_MIN = COMBINE_MIN,
    BINARY_PRELU = COMBINE_PRELU,
    BINARY_POWER = COMBINE_POWER,
    BINARY_MODULO,    /* has the sign of the divisor */
    BINARY_REMAINDER, /* has the sign of the dividend */
    /* Not for floats: */
    BINARY_SHIFT_LEFT,
    BINARY_SHIFT_RIGHT,
    BINARY_AND,
    BINARY_OR,
    BINARY_XOR,
    /* These give BOOL: */
    BINARY_EQUAL,
    BINARY_LESS,
    BINARY_LESS_OR_EQUAL,
    BINARY_GREATER,
    BINARY_GREATER_OR_EQUAL,
} Binary;

/* Computes an interval of `out`, which may be `a`. Integers wrap around, and dividing them by zero
 * fails. */
bool binary_apply(const Kernels *kernels, Binary operation, const Tensor *out, const Tensor *a,
                  const Tensor *b, Interval interval, Error *err);

/* The same for `n` dense elements of one type, and an operation that keeps it. */
bool binary_apply_dense(const Kernels *kernels, Binary operation, DType dtype, void *out,
                        const void *a, const void *b, size_t n, Error *err);
