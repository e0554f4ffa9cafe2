/* Weights of a few bits each, with a scale for each block of a column. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* One panel of a [depth, columns] matrix, as wide as the kernels' panels. A weight is
 * (integer - zero point) * scale. Columns past the last have a scale of 0. */
typedef struct {
    const uint32_t *words; /* [depth / (32 / bits)][width], filled from the low bits up */
    const float *scales;   /* [blocks][width] */
    const float *zeros;    /* likewise; NULL for the middle of the range */
    size_t depth;          /* whole blocks */
    size_t block;          /* whole words */
    int bits;              /* 2, 4 or 8 */
} NarrowPanel;
