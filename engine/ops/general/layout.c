/* Operators whose output is one strided window on their input. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/strided.h"

static bool transpose_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Axes order;
    if (!op_axes(plan, 1, "perm", &order, err))
        return false;
    if (order.count != (size_t)from->rank)
        return error_set(err, ERR_INVALID, "the input is %s, but perm has %zu axes",
                         shape_text(from).text, order.count);
    for (int axis = 0; axis < from->rank && !order.is_given; axis++)
        order.list[axis] = from->rank - 1 - axis;
    const Strided window = strided_permute(from, order.list);
    return strided_configure(plan, &window, NULL, err);
}

static int64_t clamp_position(int64_t position, int64_t dim, int64_t least, int64_t most)
{
    position += position < 0 ? dim : 0;
    return position > most ? most : position < least ? least : position;
}

static void slice_axis(Strided *window, int axis, int64_t start, int64_t end, int64_t step)
{
    const int64_t dim = window->dims[axis];
    const int64_t last = step > 0 ? dim : dim - 1;
    start = clamp_position(start, dim, 0, last);
    end = clamp_position(end, dim, step > 0 ? 0 : -1, last);
    const int64_t distance = step > 0 ? end - start : start - end;
    const uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    window->dims[axis] = distance > 0 && dim > 0 ? (int64_t)divide_up(distance, stride) : 0;
    window->offset += start * window->strides[axis];
    if (window->dims[axis] > 1)
        window->strides[axis] *= step;
}

static bool slice_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Integers starts;
    Integers ends;
    Integers steps;
    Axes axes;
    if (!op_integers(plan, 1, "starts", &starts, err) ||
        !op_integers(plan, 2, "ends", &ends, err) || !op_integers(plan, 4, "steps", &steps, err) ||
        !op_axes(plan, 3, "axes", &axes, err))
        return false;
    if (ends.count != starts.count || (steps.is_given && steps.count != starts.count) ||
        (axes.is_given ? axes.count != starts.count : axes.count < starts.count))
        return error_set(
            err, ERR_INVALID,
            "starts, ends, axes and steps must have one length, at most the rank of %s",
            shape_text(from).text);

    Strided window = strided_of(from);
    for (size_t i = 0; i < starts.count; i++) {
        const int64_t step = steps.is_given ? steps.values[i] : 1;
        if (step == 0)
            return error_set(err, ERR_INVALID, "a step cannot be 0");
        slice_axis(&window, axes.list[i], starts.values[i], ends.values[i], step);
        if (step != 1 || window.dims[axes.list[i]] != from->dims[axes.list[i]])
            plan->crossed_axes |= axis_bit(axes.list[i]);
    }
    return strided_configure(plan, &window, NULL, err);
}

static bool expand_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Shape shape;
    if (!op_shape(plan, 1, "shape", &shape, err) || !shape_broadcast_with(&shape, from, err))
        return false;
    Strided window = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        window.dims[axis] = shape.dims[axis];
        window.strides[axis] = (ptrdiff_t)broadcast_stride(from, shape.rank - axis);
    }
    return strided_configure(plan, &window, &shape, err);
}

static bool tile_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Shape repeats;
    if (!op_shape(plan, 1, "repeats", &repeats, err))
        return false;
    const Strided whole = strided_of(from);
    Strided window = {.rank = 2 * from->rank};
    Shape shape = *from;
    bool is_valid = repeats.rank == from->rank;
    for (int axis = 0; axis < from->rank && is_valid; axis++) {
        is_valid = repeats.dims[axis] >= 0 &&
                   !__builtin_mul_overflow(from->dims[axis], repeats.dims[axis], &shape.dims[axis]);
        window.dims[2 * axis] = repeats.dims[axis];
        window.dims[2 * axis + 1] = from->dims[axis];
        window.strides[2 * axis + 1] = whole.strides[axis];
    }
    if (!is_valid)
        return error_set(err, ERR_INVALID, "cannot repeat %s by %s", shape_text(from).text,
                         shape_text(&repeats).text);
    return strided_configure(plan, &window, &shape, err);
}

static bool read_block_size(const OpPlan *plan, int64_t *block, Error *err)
{
    *block = node_int(plan->node, "blocksize", 0);
    if (*block < 1 || *block > INT16_MAX)
        return error_set(err, ERR_BAD_MODEL, "blocksize cannot be %" PRId64, *block);
    return op_require_rank(plan->in[0], "the input", 4, 4, err);
}

/* Sees the input as `parts`, and moves those into `order`. */
static bool configure_blocks(OpPlan *plan, const Shape *parts, const int *order, const Shape *shape,
                             Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    if (!op_describe(&(Tensor){0}, DTYPE_U8, parts, err))
        return false;
    if (shape_count(parts) != shape_count(from))
        return error_set(err, ERR_INVALID, "the input is %s, which blocksize does not divide",
                         shape_text(from).text);
    const Strided window = strided_permute(parts, order);
    return strided_configure(plan, &window, shape, err);
}

static bool depth_to_space_configure(OpPlan *plan, Error *err)
{
    const int64_t *dims = plan->in[0]->shape.dims;
    int64_t block;
    if (!read_block_size(plan, &block, err))
        return false;
    const int64_t depth = dims[1] / (block * block);
    const Shape shape = {4, {dims[0], depth, dims[2] * block, dims[3] * block}};
    if (strcmp(node_text(plan->node, "mode", "DCR"), "CRD") == 0)
        return configure_blocks(plan, &(Shape){6, {dims[0], depth, block, block, dims[2], dims[3]}},
                                (const int[]){0, 1, 4, 2, 5, 3}, &shape, err);
    return configure_blocks(plan, &(Shape){6, {dims[0], block, block, depth, dims[2], dims[3]}},
                            (const int[]){0, 3, 4, 1, 5, 2}, &shape, err);
}

static bool space_to_depth_configure(OpPlan *plan, Error *err)
{
    const int64_t *dims = plan->in[0]->shape.dims;
    int64_t block;
    if (!read_block_size(plan, &block, err))
        return false;
    const Shape parts = {6, {dims[0], dims[1], dims[2] / block, block, dims[3] / block, block}};
    const int64_t depth = (int64_t)((uint64_t)dims[1] * (uint64_t)(block * block));
    const Shape shape = {4, {dims[0], depth, dims[2] / block, dims[3] / block}};
    return configure_blocks(plan, &parts, (const int[]){0, 3, 5, 1, 2, 4}, &shape, err);
}

const OpDef layout_ops[] = {
    {"DepthToSpace", 1, 1, 1, .configure = depth_to_space_configure, .run = strided_run},
    {"Expand", 2, 2, 1, .configure = expand_configure, .run = strided_run},
    {"Slice", 1, 5, 1, .configure = slice_configure, .run = strided_run},
    {"SpaceToDepth", 1, 1, 1, .configure = space_to_depth_configure, .run = strided_run},
    {"Tile", 2, 2, 1, .configure = tile_configure, .run = strided_run},
    {"Transpose", 1, 1, 1, .configure = transpose_configure, .run = strided_run},
    {0},
};
