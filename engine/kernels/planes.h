/* What the kernels for windows over single channels of an image work on. */
#pragma once

#include <stddef.h>

/* Dense rows, and where their columns go: all to targets[0], or with a second target, the even and
 * the odd ones apart. */
typedef struct {
    const float *source;
    size_t rows;
    size_t width;
    float *targets[2];
    size_t pitch; /* from one of the targets' rows to the next */
} PlaneCopy;

/* out[row][column] blends image[row * step + column + offset] for each offset. */
typedef struct {
    const float *image;
    size_t step;
    const size_t *offsets;
    size_t taps;
    size_t rows;
    size_t width;
    const float *weights; /* one for each tap, or NULL to take the largest, where NaN wins */
    float bias;
} PlaneBlend;
