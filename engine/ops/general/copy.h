/* The strided copy under every operator that only moves elements. It knows their size alone. */
#pragma once

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/walk.h"

/* Elements of any DType's size, or dense runs of them. A source step of 0 repeats one. */
void copy_line(void *target, ptrdiff_t target_step, const void *source, ptrdiff_t source_step,
               size_t count, size_t size);

enum {
    TARGET,
    SOURCE,
};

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

/* A strided look at a tensor's elements, outermost axis first. */
typedef struct {
    int rank;
    int64_t dims[WALK_RANK];
    ptrdiff_t strides[WALK_RANK];
    ptrdiff_t offset;
} Strided;

/* All of a dense tensor. */
Strided strided_of(const Shape *shape);

/* Axis i of the result is axis order[i] of `window`. */
Strided strided_permute(const Strided *window, const int *order);

/* Plans to fill the first output, of this shape, with a window on the first input. The output
 * becomes a view if the window is all of that input in order. The operator runs strided_run. */
bool strided_configure(OpPlan *plan, const Strided *window, const Shape *shape, Error *err);
bool strided_run(const OpPlan *plan, const OpWork *work, Error *err);
