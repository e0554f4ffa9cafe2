/* Products of centred bytes, held as FP32, whose sums must be exact integers. */
#pragma once

#include "engine/kernels/kernels.h"

enum {
    MOST_CENTRED = 255,   /* a byte less its zero point, in size */
    MOST_EXACT = 1 << 24, /* FP32 holds every integer up to here */
};

/* As the matmul kernel with no epilogue, but `out` gets INT32, which wraps around. */
void matmul_int32(const Kernels *kernels, const Matmul *job, size_t first_panel, size_t end_panel);
