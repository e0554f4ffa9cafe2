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

/* Axis i of the result is axis order[i] of a dense tensor. */
Strided strided_permute(const Shape *shape, const int *order);

/* Plans to fill the first output with a window on the first input, for strided_run. `shape` is NULL
 * for the window's own. The output becomes a view if the window is all of that input in order. */
bool strided_configure(OpPlan *plan, const Strided *window, const Shape *shape, Error *err);
void strided_run(const OpPlan *plan, const OpWork *work);
