/* Prepares both sides of a product for rounding to bytes, and leaves its exact value as it was.
 *
 * A few channels of a layer's input are far larger than the rest, and would take all of a byte's
 * range. So each channel loses its usual value, whose product goes to the bias, and is scaled to
 * share its size with its weights (SmoothQuant, Xiao et al. 2023). A Hadamard transform of both
 * sides then spreads what still stands out (QuaRot, Ashkboos et al. 2024). */
#pragma once

#include "engine/kernels/pack_weights.h"

/* A matrix of I8 that has its memory, and waits to see what it will multiply. */
typedef struct {
    MatrixView parts[MOST_PARTS];
    size_t part_count;
    Packed packed;
    float *scales; /* with `shifts`, the Smoothing of the rows that it multiplies */
    float *shifts;
    float *bias; /* gains the product of what the shifts take away; NULL if there are no rows */
} SmoothedMatrix;

/* Takes all the memory but the bias's, for parts that weights_can_round. */
bool smoothed_reserve(SmoothedMatrix *matrix, const Packer *packer, size_t width, Error *err);

/* Fills it in, to suit rows like these `count`. There may be none. */
bool smoothed_fill(const SmoothedMatrix *matrix, const Packer *packer, const float *rows,
                   size_t count, Error *err);

/* Writes the packed_row_words of one row, as the matrix multiplies them. Each row has its own
 * scale, so it gives the same answer in any batch. `spare` has room for the row, and is left with
 * it smoothed. */
Quantization smoothed_round_row(const Kernels *kernels, const Packed *matrix,
                                const Smoothing *smoothing, void *out, const float *x,
                                float *spare);

/* Writes one column as it was before it was smoothed. */
void smoothed_read_column(const Kernels *kernels, const Packed *matrix, const Smoothing *smoothing,
                          size_t column, float *out);
