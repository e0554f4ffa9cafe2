#include "engine/ops/general/walk.h"

void walk_init(Walk *walk)
{
    walk->rank = 0;
    walk->count = 1;
    walk->axes[0] = walk->axes[1] = (WalkAxis){.length = 1};
}

static bool continues(const WalkAxis *outer, const WalkAxis *inner)
{
    for (size_t i = 0; i < WALK_ARRAYS; i++) {
        if (outer->strides[i] != inner->strides[i] * (ptrdiff_t)inner->length)
            return false;
    }
    return true;
}

void walk_add(Walk *walk, WalkAxis axis)
{
    walk->count *= axis.length;
    if (axis.length <= 1)
        return;
    if (walk->rank > 0 && continues(&axis, &walk->axes[walk->rank - 1]))
        walk->axes[walk->rank - 1].length *= axis.length;
    else
        walk->axes[walk->rank++] = axis;
}

void walk_broadcast(Walk *walk, const Shape *shape, const Tensor *const *tensors, size_t count)
{
    ptrdiff_t spans[WALK_ARRAYS] = {1, 1, 1};
    walk_init(walk);
    for (int back = 1; back <= shape->rank; back++) {
        WalkAxis axis = {.length = (size_t)shape->dims[shape->rank - back]};
        for (size_t i = 0; i < size_min(count, WALK_ARRAYS); i++) {
            const Shape *own = &tensors[i]->shape;
            if (back <= own->rank && own->dims[own->rank - back] != 1) {
                axis.strides[i] = spans[i];
                spans[i] *= own->dims[own->rank - back];
            }
        }
        walk_add(walk, axis);
    }
}

/* Moves `steps` along an axis, and carries into those outside it. */
static void advance(Patch *patch, int first_axis, size_t steps)
{
    for (int at = first_axis; at < patch->walk->rank && steps > 0; at++) {
        const WalkAxis *axis = &patch->walk->axes[at];
        size_t index = patch->index[at] + steps;
        steps = 0;
        if (index >= axis->length) {
            steps = index == axis->length ? 1 : index / axis->length;
            index -= steps * axis->length;
        }
        for (size_t i = 0; i < WALK_ARRAYS; i++)
            patch->offsets[i] += (ptrdiff_t)(index - patch->index[at]) * axis->strides[i];
        patch->index[at] = index;
    }
}

Patch patch_before(const Walk *walk, size_t begin, size_t end)
{
    Patch patch = {.position = begin, .walk = walk, .end = end};
    advance(&patch, 0, begin);
    return patch;
}

bool patch_next(Patch *patch)
{
    const WalkAxis *axes = patch->walk->axes;
    patch->position += patch->rows * patch->length;
    if (patch->position >= patch->end)
        return false;
    if (patch->length == axes[0].length)
        advance(patch, 1, patch->rows);
    else
        advance(patch, 0, patch->length);

    const size_t left = patch->end - patch->position;
    patch->length = size_min(axes[0].length - patch->index[0], left);
    patch->rows = patch->length < axes[0].length ? 1 : axes[1].length - patch->index[1];
    if (patch->rows * patch->length > left)
        patch->rows = left / patch->length;
    return true;
}

void shape_strides(const Shape *shape, ptrdiff_t strides[MAX_RANK])
{
    ptrdiff_t span = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = span;
        span *= shape->dims[axis];
    }
}

bool shape_broadcast_with(Shape *shape, const Shape *other, Error *err)
{
    Shape both = shape->rank >= other->rank ? *shape : *other;
    const Shape *shorter = shape->rank >= other->rank ? other : shape;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *dim = &both.dims[both.rank - shorter->rank + axis];
        if (*dim == 1)
            *dim = shorter->dims[axis];
        else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *dim)
            return error_set(err, ERR_INVALID, "shapes %s and %s do not broadcast together",
                             shape_text(shape).text, shape_text(other).text);
    }
    *shape = both;
    return true;
}

size_t broadcast_index(const Shape *from, const Shape *to, size_t index)
{
    size_t found = 0;
    size_t stride = 1;
    for (int back = 1; back <= from->rank; back++) {
        const size_t length = (size_t)to->dims[to->rank - back];
        if (from->dims[from->rank - back] != 1) {
            found += index % length * stride;
            stride *= length;
        }
        index /= length;
    }
    return found;
}

bool broadcasts_to(const Shape *from, const Shape *to)
{
    bool fits = from->rank <= to->rank;
    for (int back = 1; back <= from->rank && fits; back++) {
        const int64_t length = from->dims[from->rank - back];
        fits = length == 1 || length == to->dims[to->rank - back];
    }
    return fits;
}
