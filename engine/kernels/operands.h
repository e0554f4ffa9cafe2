/* What the kernels of the general operators work on. Strides count elements. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/tensor/dtype.h"

/* A loop whose turns are independent, for the compiler to vectorise. */
#define SIMD_FOR(...) _Pragma("omp simd") for (__VA_ARGS__)

/* These have the meanings of the ONNX operators. */
typedef enum {
    MAP_NONE,
    MAP_ABS,
    MAP_ACOS,
    MAP_ACOSH,
    MAP_ASIN,
    MAP_ASINH,
    MAP_ATAN,
    MAP_ATANH,
    MAP_CEIL,
    MAP_CELU,
    MAP_CLIP, /* from alpha to beta */
    MAP_COS,
    MAP_COSH,
    MAP_ELU,
    MAP_FLOOR,
    MAP_HARD_SIGMOID,
    MAP_IS_INF, /* 1 or 0; alpha and beta say whether the negative and the positive one count */
    MAP_LEAKY_RELU,
    MAP_LOG,
    MAP_MISH,
    MAP_NEG,
    MAP_RECIPROCAL,
    MAP_ROUND,
    MAP_SELU,   /* beta is its gamma */
    MAP_SHRINK, /* alpha is its lambd, and beta its bias */
    MAP_SIGN,
    MAP_SIN,
    MAP_SINH,
    MAP_SOFTPLUS,
    MAP_SOFTSIGN,
    MAP_SQRT,
    MAP_SWISH,
    MAP_TAN,
    MAP_THRESHOLDED_RELU,
} MapFunction;

typedef struct {
    MapFunction function;
    float alpha;
    float beta;
} Mapping;

typedef enum {
    BINARY_ADD,
    BINARY_SUBTRACT,
    BINARY_MULTIPLY,
    BINARY_DIVIDE,
    BINARY_MAX, /* NaN wins in these two */
    BINARY_MIN,
    BINARY_PRELU,
    BINARY_POWER,
    BINARY_MODULO,    /* has the sign of the divisor */
    BINARY_REMAINDER, /* has the sign of the dividend */
    BINARY_SHIFT_LEFT,
    BINARY_SHIFT_RIGHT,
    BINARY_AND,
    BINARY_OR,
    BINARY_XOR,
    BINARY_EQUAL,
    BINARY_LESS,
    BINARY_LESS_OR_EQUAL,
    BINARY_GREATER,
    BINARY_GREATER_OR_EQUAL,
} Binary;

static inline bool binary_is_bitwise(Binary operation)
{
    return operation == BINARY_AND || operation == BINARY_OR || operation == BINARY_XOR;
}

static inline bool binary_needs_integers(Binary operation)
{
    return binary_is_bitwise(operation) || operation == BINARY_SHIFT_LEFT ||
           operation == BINARY_SHIFT_RIGHT;
}

static inline bool binary_is_comparison(Binary operation)
{
    return operation == BINARY_EQUAL || operation == BINARY_LESS ||
           operation == BINARY_LESS_OR_EQUAL || operation == BINARY_GREATER ||
           operation == BINARY_GREATER_OR_EQUAL;
}

/* Dense arrays of `n` elements. */
typedef struct {
    void *out;
    const void *a;
    const void *b;
    size_t n;
} BinaryArrays;

typedef struct {
    const float *data;
    size_t row_stride;
    bool repeats; /* a row is one value */
} Operand;

/* The two sides of a dense result of [rows, length]. */
typedef struct {
    Operand a;
    Operand b;
    size_t rows;
    size_t length;
} BinaryRows;

typedef enum {
    FOLD_SUM,
    FOLD_MAGNITUDES, /* their sum */
    FOLD_SQUARES,    /* their sum */
    FOLD_PRODUCT,
    FOLD_MAX, /* NaN wins in these two */
    FOLD_MIN,
    FOLD_LOG_SUM_EXP,
} Fold;

/* Element k of series i is data[i * stride + k * step]. Unless `step` is 1, the series lie side by
 * side. */
typedef struct {
    const float *data;
    size_t count;
    size_t stride;
    size_t length;
    size_t step;
} Series;

typedef struct {
    uint64_t key;
    size_t index;
} SortKey;

enum {
    MOST_INTERLEAVED = 4
};

/* target[row * target_stride + column] = source[column * source_stride + row]. */
typedef struct {
    void *target;
    const void *source;
    size_t rows;
    size_t columns;
    ptrdiff_t target_stride;
    ptrdiff_t source_stride;
} Transposition;
