/* Vector code, compiled once for each instruction set and chosen at run time.
 *
 * Kernels accept any alignment and touch only the elements that they are given. Each output is
 * summed in one fixed order, so it does not depend on which other rows or panels share the call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"
#include "engine/kernels/narrow.h"
#include "engine/kernels/operands.h"
#include "engine/kernels/packed.h"
#include "engine/kernels/planes.h"
#include "engine/kernels/sieve.h"

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_EXP,
    ACTIVATION_ERF,
    ACTIVATION_HARD_SWISH,
} Activation;

/* Kernels apply these to their sums while those are still in registers. */
static inline bool activation_is_clamp(Activation activation)
{
    return activation == ACTIVATION_NONE || activation == ACTIVATION_RELU ||
           activation == ACTIVATION_RELU6;
}

/* real = (integer - zero) * scale, for integers of type U8 or I8. */
typedef struct {
    DType dtype;
    float scale;
    float zero;
} Quantization;

/* x * scales + shifts, channel by channel. The shifts may be NULL, or both may. */
typedef struct {
    const float *scales;
    const float *shifts;
} Smoothing;

enum {
    HADAMARD_BLOCK = 64
};

/* The size of the block that holds channel `at` of `n`. What whole blocks leave is cut into falling
 * powers of two. */
static inline size_t hadamard_block_size(size_t n, size_t at)
{
    size_t size = HADAMARD_BLOCK;
    while (at >= n - n % size)
        size /= 2;
    return size;
}

/* out = activation(a * b + bias + residual). Strides count 32-bit words. */
typedef struct {
    union { /* [rows, b.depth] */
        const float *a;
        const uint32_t *a_bytes; /* when b is I8: of the kernels' byte type, or bundles */
    };
    const Quantization *a_scales; /* when b is I8: one for each row */
    size_t a_stride;
    size_t rows;
    Packed b;
    float *out; /* [rows, b.columns]; overlaps nothing else */
    size_t out_stride;
    const float *bias;     /* NULL, or one for each column */
    const float *residual; /* NULL, or laid out as `out` */
    Activation activation;
} Matmul;

/* `count` products of dense matrices, [rows, depth] by [depth, columns]. */
typedef struct {
    float *out;
    const float *a;
    const float *b;
    size_t count;
    size_t a_step; /* from one matrix to the next */
    size_t b_step;
    size_t rows;
    size_t depth;
    size_t columns;
} SmallProducts;

/* out = (x - mean) / sqrt(variance + epsilon) * weight + bias. */
typedef struct {
    const float *weight; /* may be NULL */
    const float *bias;   /* may be NULL */
    size_t size;
    float epsilon;
    bool centred; /* false for RMS normalisation, which takes the mean as 0 */
} Norm;

/* Rows of `size` values that lie apart: row i starts at starts[i] + offset. */
typedef struct {
    float *const *starts;
    size_t offset;
    size_t count;
    size_t size;
    DType dtype;  /* F32 or F16 */
    size_t ahead; /* from each row to one that is wanted later, and so prefetched; may be 0 */
} ScatteredRows;

typedef struct {
    float *x;
    size_t stride;
    size_t rows;
    size_t length;
    float scale;
    const float *bias; /* may be NULL */
    ptrdiff_t bias_stride;
} SoftmaxRows;

/* A place in a sliding window that falls inside the image. */
typedef struct {
    size_t offset; /* of its pixel in the image, for the first window of a run */
    size_t index;  /* among all the window's places */
} Tap;

/* Windows in a line, over an image whose channels are its last axis. They have the same taps. */
typedef struct {
    const float *image;
    size_t channels;
    const Tap *taps;
    size_t tap_count;
    size_t windows;
    size_t step; /* from one window's pixels to the next's */
} WindowRun;

/* A filter for each channel, which reads the group of `members` channels that it lies in. */
typedef struct {
    Packed weights;        /* F32 [places * members, channels] */
    size_t members;        /* 1, 4 or 8 */
    const float *bias;     /* may be NULL */
    Activation activation; /* a clamp */
} WindowFilter;

enum {
    WINOGRAD_SIDE = 4,
    WINOGRAD_POINTS = WINOGRAD_SIDE * WINOGRAD_SIDE,
};

/* See engine/kernels/screen.h. */
typedef struct Screen Screen;
typedef struct RoundedRows RoundedRows;

typedef struct {
    const char *name;
    size_t panel_width; /* that of a Packed given to these kernels */
    size_t tile_rows;   /* the rows that matmul computes at once */
    DType byte_type;    /* U8 or I8: what this CPU best multiplies I8 weights by */
    bool likes_bytes;   /* it multiplies them faster than floats */
    bool likes_bundles; /* it alone takes I8 weights in bundles or with spills, and is faster so */
    size_t least_screened;       /* the columns from which an output layer is quicker to screen */
    size_t least_screened_bytes; /* the same for one in int8, as its size */
#define KERNEL_ROW(result, name, parameters) result(*name) parameters;
#define BYTE_KERNEL_ROW KERNEL_ROW
#include "engine/kernels/kernels.def"
#undef BYTE_KERNEL_ROW
#undef KERNEL_ROW
} Kernels;

/* The sets that this CPU can run, best first; NULL past the last. */
const Kernels *kernels_available(size_t index);

/* A set by name, in any case. NULL or "auto" gives the best. */
const Kernels *kernels_select(const char *name, Error *err);
