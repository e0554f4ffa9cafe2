/* 3x3 convolution by Winograd's F(2x2, 3x3): a tile of 2x2 results takes 16 multiplications for
 * each pair of channels, and not 36. A result still depends on its own window alone. */
#pragma once

#include "engine/ops/conv/window.h"
#include "engine/ops/matmul/epilogue.h"

/* For FP32 weights of [filters, ..., channels], in one group. */
bool winograd_suits(const Window *window, const Tensor *weights);

/* Writes [filters, WINOGRAD_POINTS, channels]. */
void winograd_filters(float *out, const Tensor *weights);

size_t winograd_tiles(const Window *window, size_t batch);
size_t winograd_scratch_bytes(const Kernels *kernels, const Window *window, size_t tiles);

typedef struct {
    const Kernels *kernels;
    const Window *window;
    const float *image;
    Packed filters; /* what winograd_filters gave */
    const float *bias;
    Product product;
    Interval tiles;
    Interval panels;
} Winograd;

void winograd_run(const Winograd *job, float *scratch);
