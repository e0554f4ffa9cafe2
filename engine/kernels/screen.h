/* An output layer that is read twice: all of it as bytes, for an estimate of each logit, and then
 * exactly for the few tokens that matter. engine/search/estimates.h says which those are.
 *
 * The bytes are smoothed as in engine/kernels/smoothing.h, but the rows that they multiply keep 16
 * bits. An estimate's error is thus that of its own column's rounding, which has a known size and
 * is unrelated to any other token's.
 *
 * A table that is itself of bytes has a coarse screen, of four bits for a weight, and rows of
 * bytes. Eight nibbles make a word. Four weights are that word's bytes, and four are its bytes once
 * it is shifted by a nibble. So a weight's low bits are the nibble before, which rounding allows
 * for. */
#pragma once

#include "engine/kernels/pack_weights.h"

struct Screen {
    Packed table;      /* the exact weights, of width 1 */
    const float *bias; /* theirs; may be NULL */

    bool is_coarse;
    Packed bytes;  /* I8, of the kernels' width, in pairs along the depth or in words of nibbles */
    float *steps;  /* what 1 stands for in each column's bytes */
    float *shifts; /* what each column's estimates gain */
    float usual_step;
    float largest_step;
    float *mean_column; /* which the bytes leave out */
    float *row_scales;  /* with the next, the Smoothing of a row */
    float *row_shifts;
};

/* A row's estimates are (its integers . a column's bytes) * step * scale + shift + offset. */
typedef struct {
    float scale;
    float offset;
    int32_t start; /* of the sum, which takes away the bias of unsigned weights */
} RowScale;

struct RoundedRows {
    const int16_t *integers; /* [count, depth]; for a coarse screen, each row begins with bytes */
    const RowScale *scales;
    size_t count;
};

/* Whether a table of this size is quicker to screen than to multiply. */
bool screen_pays(const Packer *packer, size_t depth, size_t columns);

/* Completes a screen that has its table and bias, for rows that come out of this norm, or that are
 * smoothed already if it has no weight. */
bool screen_fill(Screen *screen, const Packer *packer, const Norm *norm, Error *err);

/* `spare` has room for a row. */
RowScale screen_round_row(const Screen *screen, const Kernels *kernels, const float *x,
                          int16_t *integers, float *spare);

/* The standard deviation of the error in a row's estimates, for a step of 1. */
float screen_deviation(const Screen *screen, const Kernels *kernels, const float *x, float *spare);

/* Columns of a table of width 1: where they lie, or else widened into `spare`. */
const float *table_columns(const Kernels *kernels, const Packed *table, size_t first, size_t count,
                           float *spare);
