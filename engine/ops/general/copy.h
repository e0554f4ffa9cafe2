/* The strided copy under every operator that only moves elements. It knows their size alone. */
#pragma once

#include "engine/ops/general/walk.h"

/* Elements of any DType's size, or dense runs of them. A source step of 0 repeats one. */
void copy_line(void *target, ptrdiff_t target_step, const void *source, ptrdiff_t source_step,
               size_t count, size_t size);

enum {
    TARGET,
    SOURCE,
    TRANSPOSED_ROWS = 32, /* moved together, so that whole cache lines are read */
};

/* Whether the source is dense across rows, and not along them. */
static inline bool copy_transposes(const Walk *walk)
{
    const WalkAxis *axes = walk->axes;
    return axes[0].strides[TARGET] == 1 && axes[0].strides[SOURCE] > 1 &&
           axes[1].strides[SOURCE] == 1;
}

/* Copies elements [begin, end) of a walk over the arrays TARGET and SOURCE. */
void copy_walk(const Kernels *kernels, const Walk *walk, size_t size, void *target,
               const void *source, size_t begin, size_t end);

/* Positions [start, start + length) along one axis of a tensor, and a dense array of them. */
typedef struct {
    const Tensor *whole;
    Around around;
    size_t start;
    size_t length;
    void *part;
} Slice;

/* Copies what a slice has of the whole's elements [begin, end). `whole_is` TARGET or SOURCE. */
void copy_slice(const Kernels *kernels, const Slice *slice, int whole_is, size_t begin, size_t end);
