/* Vector code, compiled once for each instruction set and chosen at run time.
 *
 * Kernels accept any alignment and touch only the elements that they are given. Each output is
 * summed in one fixed order, so it does not depend on which other rows or panels share the call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"
#include "engine/kernels/elements.h"
#include "engine/kernels/packed.h"

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_EXP,
    ACTIVATION_ERF,
} Activation;

/* out = activation(a * b + bias + residual). Strides count floats. */
typedef struct {
    const float *a; /* [rows, b.depth] */
    size_t a_stride;
    size_t rows;
    Packed b;
    float *out; /* [rows, b.columns]; overlaps nothing else */
    size_t out_stride;
    const float *bias;     /* NULL, or one for each column */
    const float *row_bias; /* NULL, or one for each row */
    const float *residual; /* NULL, or laid out as `out` */
    Activation activation;
} Matmul;

/* out = (x - mean) / sqrt(variance + epsilon) * weight + bias. */
typedef struct {
    const float *weight; /* may be NULL */
    const float *bias;   /* may be NULL */
    size_t size;
    float epsilon;
    bool centred; /* false for RMS normalisation, which takes the mean as 0 */
} Norm;

/* Rows of `size` floats that lie apart: row i starts at starts[i] + offset. */
typedef struct {
    float *const *starts;
    size_t offset;
    size_t count;
    size_t size;
} ScatteredRows;

typedef struct {
    const char *name;
    size_t panel_width; /* that of a Packed given to these kernels */
    size_t tile_rows;   /* the rows that matmul computes at once */
#define KERNEL_ROW(result, name, parameters) result(*name) parameters;
#include "engine/kernels/kernels.def"
#undef KERNEL_ROW
} Kernels;

/* The sets that this CPU can run, best first; NULL past the last. */
const Kernels *kernels_available(size_t index);

/* A set by name, in any case. NULL or "auto" gives the best. */
const Kernels *kernels_select(const char *name, Error *err);
