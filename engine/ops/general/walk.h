/* Visits the elements of up to three strided arrays together, a rectangle at a time. */
#pragma once

#include "engine/base/sizes.h"
#include "engine/ops/op.h"

enum {
    WALK_RANK = 2 * MAX_RANK,
    WALK_ARRAYS = 3,
};

/* Strides count elements. */
typedef struct {
    size_t length;
    ptrdiff_t strides[WALK_ARRAYS];
} WalkAxis;

/* Axes run from the innermost out. The first two can always be read. */
typedef struct {
    int rank;
    size_t count; /* of elements */
    WalkAxis axes[WALK_RANK];
} Walk;

/* Starts a walk over one element. */
void walk_init(Walk *walk);

/* Adds an axis outside the others, merged with the last one if every array allows that. */
void walk_add(Walk *walk, WalkAxis axis);

/* Walks `shape` in order, over tensors that broadcast to it. */
void walk_broadcast(Walk *walk, const Shape *shape, const Tensor *const *tensors, size_t count);

/* `rows` steps along the walk's axis 1, each of `length` elements along its axis 0. */
typedef struct {
    size_t position; /* of the first element, in the order of the walk */
    size_t rows;
    size_t length;
    ptrdiff_t offsets[WALK_ARRAYS];

    const Walk *walk;
    size_t end;
    size_t index[WALK_RANK];
} Patch;

/* For elements [begin, end): `for (Patch p = patch_before(...); patch_next(&p);)`. */
Patch patch_before(const Walk *walk, size_t begin, size_t end);
bool patch_next(Patch *patch);

/* Where an array has an element of the patch. */
static inline ptrdiff_t patch_offset(const Patch *patch, size_t array, size_t row, size_t column)
{
    const WalkAxis *axes = patch->walk->axes;
    return patch->offsets[array] + (ptrdiff_t)row * axes[1].strides[array] +
           (ptrdiff_t)column * axes[0].strides[array];
}

/* A tensor seen as [outer, length, inner] around one axis. */
typedef struct {
    int axis;
    size_t outer;
    size_t length;
    size_t inner;
} Around;

/* The strides of a dense tensor. */
void shape_strides(const Shape *shape, ptrdiff_t strides[MAX_RANK]);

/* Widens *shape to what it and `other` broadcast to. */
bool shape_broadcast_with(Shape *shape, const Shape *other, Error *err);

/* The stride along the axis `back` from the end, or 0 where the shape broadcasts along it. */
static inline size_t broadcast_stride(const Shape *shape, int back)
{
    const int axis = shape->rank - back;
    return axis < 0 || shape->dims[axis] == 1 ? 0 : shape_span(shape, axis + 1, shape->rank);
}

/* The index in a tensor of shape `from` of element `index` of its broadcast to `to`. */
size_t broadcast_index(const Shape *from, const Shape *to, size_t index);

bool broadcasts_to(const Shape *from, const Shape *to);
