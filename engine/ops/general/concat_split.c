/* Concat and Split: copies between a whole and its slices along one axis. */
#include <inttypes.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"

typedef struct {
    Around whole;
    const Tensor *sizes; /* of a Split, or NULL */
    size_t even_size;
} Parts;

static bool concat_configure(OpPlan *plan, Error *err)
{
    const Tensor *first = plan->in[0];
    const int64_t given_axis = node_int(plan->node, "axis", 1);
    int axis;
    if (!op_require_alike(plan, 0, err) ||
        !op_resolve_axis(given_axis, first->shape.rank, &axis, err))
        return false;
    Shape shape = first->shape;
    for (size_t i = 1; i < plan->node->input_count; i++) {
        const Shape *next = &plan->in[i]->shape;
        Shape rest = *next;
        rest.dims[axis] = shape.dims[axis];
        if (!shape_equal(&rest, &shape) ||
            __builtin_add_overflow(shape.dims[axis], next->dims[axis], &shape.dims[axis]))
            return error_set(err, ERR_INVALID, "cannot join %s and %s along axis %d",
                             shape_text(&first->shape).text, shape_text(next).text, axis);
    }
    if (!op_describe(plan->out[0], first->dtype, &shape, err))
        return false;
    plan->crossed_axes = axis_bit(axis);
    plan->is_view = shape_equal(&shape, &first->shape);
    if (!plan->is_view)
        plan->phases[0] = elements_phase(plan->out[0], COST_VECTOR);
    return op_around(&shape, axis, &OP_STATE(Parts, plan)->whole, err);
}

static void concat_run(const OpPlan *plan, const OpWork *work)
{
    const Around *whole = &OP_STATE(const Parts, plan)->whole;
    const Interval interval = elements_interval(plan->out[0], work);
    Slice slice = {.whole = plan->out[0], .around = *whole};
    for (size_t i = 0; i < plan->node->input_count; i++, slice.start += slice.length) {
        slice.length = (size_t)plan->in[i]->shape.dims[whole->axis];
        slice.part = plan->in[i]->data;
        copy_slice(plan->kernels, &slice, TARGET, interval.begin, interval.end);
    }
}

static size_t part_size(const Parts *parts, size_t index)
{
    if (parts->sizes)
        return (size_t)index_at(parts->sizes, index);
    const size_t length = parts->whole.length;
    return size_min(parts->even_size, length - size_min(length, index * parts->even_size));
}

static bool add_sizes(const Tensor *sizes, size_t count, int64_t *total, Error *err)
{
    if (!op_require_indices(sizes, "split", err))
        return false;
    if (shape_count(&sizes->shape) != count)
        return error_set(err, ERR_INVALID, "split has %zu sizes for %zu outputs",
                         shape_count(&sizes->shape), count);
    for (size_t i = 0; i < count; i++) {
        const int64_t size = index_at(sizes, i);
        if (size < 0 || __builtin_add_overflow(*total, size, total))
            return error_set(err, ERR_INVALID, "a part cannot have size %" PRId64, size);
    }
    return true;
}

static bool check_sizes(const Parts *parts, size_t count, Error *err)
{
    int64_t total = 0;
    if (!add_sizes(parts->sizes, count, &total, err))
        return false;
    return (size_t)total == parts->whole.length ||
           error_set(err, ERR_INVALID, "the sizes add up to %" PRId64 ", but axis %d has %zu",
                     total, parts->whole.axis, parts->whole.length);
}

/* From opset 18, the last part may be the smaller. */
static bool check_even(const Node *node, const Parts *parts, Error *err)
{
    const size_t count = node->output_count;
    const size_t length = parts->whole.length;
    const bool divides =
        node->opset >= 18 ? parts->even_size * (count - 1) <= length : length % count == 0;
    return divides || error_set(err, ERR_INVALID, "axis %d has %zu, which makes no %zu even parts",
                                parts->whole.axis, length, count);
}

static bool split_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                          Error *err)
{
    (void)packer;
    const size_t count = node->output_count;
    const Attribute *attribute = node_attribute(node, "split");
    const Tensor *sizes = attribute               ? &attribute->value
                          : node->input_count > 1 ? constants[1]
                                                  : NULL;
    if (sizes && shape_count(&sizes->shape) > 0)
        return add_sizes(sizes, count, &(int64_t){0}, err);
    const int64_t stated = node_int(node, "num_outputs", (int64_t)count);
    return (size_t)stated == count ||
           error_set(err, ERR_BAD_MODEL, "it makes %" PRId64 " parts for %zu outputs", stated,
                     count);
}

static bool split_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const size_t count = plan->node->output_count;
    Parts *parts = OP_STATE(Parts, plan);
    if (!op_around(&x->shape, node_int(plan->node, "axis", 0), &parts->whole, err))
        return false;
    const Tensor *sizes = op_list(plan, 1, "split");
    parts->sizes = sizes && shape_count(&sizes->shape) > 0 ? sizes : NULL;
    parts->even_size = divide_up(parts->whole.length, count);
    if (!(parts->sizes ? check_sizes(parts, count, err) : check_even(plan->node, parts, err)))
        return false;

    Shape shape = x->shape;
    for (size_t i = 0; i < count; i++) {
        shape.dims[parts->whole.axis] = (int64_t)part_size(parts, i);
        if (plan->out[i])
            tensor_describe(plan->out[i], x->dtype, &shape);
    }
    plan->crossed_axes = axis_bit(parts->whole.axis);
    plan->phases[0] = elements_phase(x, COST_VECTOR);
    return true;
}

static void split_run(const OpPlan *plan, const OpWork *work)
{
    const Parts *parts = OP_STATE(const Parts, plan);
    const Interval interval = elements_interval(plan->in[0], work);
    Slice slice = {.whole = plan->in[0], .around = parts->whole};
    for (size_t i = 0; i < plan->node->output_count; i++, slice.start += slice.length) {
        slice.length = part_size(parts, i);
        if (!plan->out[i])
            continue;
        slice.part = plan->out[i]->data;
        copy_slice(plan->kernels, &slice, SOURCE, interval.begin, interval.end);
    }
}

const OpDef concat_split_ops[] = {
    {"Concat", 1, MANY, 1, .configure = concat_configure, .run = concat_run},
    {"Split", 1, 2, MANY, .prepare = split_prepare, .configure = split_configure, .run = split_run},
    {0},
};
