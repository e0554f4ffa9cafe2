#include "engine/ops/general/strided.h"

#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"

typedef struct {
    Walk walk;
    ptrdiff_t offset;
    size_t item; /* elements */
} StridedCopy;

Strided strided_of(const Shape *shape)
{
    Strided window = {.rank = shape->rank};
    memcpy(window.dims, shape->dims, sizeof shape->dims);
    shape_strides(shape, window.strides);
    return window;
}

Strided strided_permute(const Shape *shape, const int *order)
{
    Strided window = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        window.dims[axis] = shape->dims[order[axis]];
        window.strides[axis] = (ptrdiff_t)shape_span(shape, order[axis] + 1, shape->rank);
    }
    return window;
}

/* Brings the axis along which the source is dense next to that along which the target is. */
static void pair_dense_axes(Walk *walk)
{
    for (int at = 2; at < walk->rank && walk->axes[0].strides[SOURCE] > 1; at++) {
        const WalkAxis axis = walk->axes[at];
        if (axis.strides[SOURCE] == 1) {
            walk->axes[at] = walk->axes[1];
            walk->axes[1] = axis;
        }
    }
}

bool strided_configure(OpPlan *plan, const Strided *window, const Shape *shape, Error *err)
{
    const Tensor *x = plan->in[0];
    Shape own = {.rank = window->rank};
    memcpy(own.dims, window->dims, sizeof own.dims);
    shape = shape ? shape : &own;
    if (!op_describe(plan->out[0], x->dtype, shape, err))
        return false;
    if (shape_count(shape) == 0)
        return true;

    StridedCopy *copy = OP_STATE(StridedCopy, plan);
    Walk *walk = &copy->walk;
    walk_init(walk);
    for (int axis = window->rank - 1; axis >= 0; axis--)
        walk_add(walk, (WalkAxis){(size_t)window->dims[axis],
                                  {(ptrdiff_t)walk->count, window->strides[axis]}});
    plan->is_view = walk->count == shape_count(&x->shape) &&
                    (walk->rank == 0 || (walk->rank == 1 && walk->axes[0].strides[SOURCE] == 1));
    if (plan->is_view)
        return true;

    pair_dense_axes(walk);
    copy->offset = window->offset;
    copy->item = ELEMENTS_PER_ITEM;
    if (copy_transposes(walk))
        copy->item = walk->axes[0].length * size_min(walk->axes[1].length, TRANSPOSED_ROWS);
    plan->phases[0] = (OpPhase){divide_up(walk->count, copy->item), divide_up(copy->item, 2)};
    const bool repeats_lines = walk->count > shape_count(&x->shape) && !copy_transposes(walk) &&
                               walk->axes[0].length >= ELEMENTS_PER_ITEM;
    if (repeats_lines)
        plan->phases[0].cost = cost_of_bytes(x->dtype);
    return true;
}

void strided_run(const OpPlan *plan, const OpWork *work)
{
    const StridedCopy *copy = OP_STATE(const StridedCopy, plan);
    const size_t size = dtype_size(plan->in[0]->dtype);
    copy_walk(plan->kernels, &copy->walk, size, plan->out[0]->data,
              (const char *)plan->in[0]->data + (size_t)copy->offset * size,
              work->begin * copy->item, size_min(work->end * copy->item, copy->walk.count));
}
