/* Operators whose output is their input seen with other strides. */
#pragma once

#include "engine/ops/general/walk.h"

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
void strided_run(const OpPlan *plan, const OpWork *work);
