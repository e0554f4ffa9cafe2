/* Operators that read a shape, or give the same data another. */
#include <string.h>

#include "engine/ops/fused.h"

static bool view_as(OpPlan *plan, const Shape *shape, Error *err)
{
    plan->is_view = true;
    return op_describe(plan->out[0], plan->in[0]->dtype, shape, err);
}

static bool identity_configure(OpPlan *plan, Error *err)
{
    return view_as(plan, &plan->in[0]->shape, err);
}

static bool dropout_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                            Error *err)
{
    (void)packer;
    if (node->input_count < 3 || node->inputs[2] == NO_VALUE)
        return true;
    const Tensor *training = constants[2];
    return (training && tensor_bytes(training) == 1 && !*(const uint8_t *)training->data) ||
           error_set(err, ERR_UNSUPPORTED,
                     "training is unsupported; export the model in eval mode");
}

static bool dropout_configure(OpPlan *plan, Error *err)
{
    Tensor *mask = op_output(plan, 1);
    plan->phases[0].items = mask != NULL;
    return identity_configure(plan, err) && op_describe(mask, DTYPE_BOOL, &plan->in[0]->shape, err);
}

static void dropout_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    memset(plan->out[1]->data, 1, tensor_bytes(plan->out[1]));
}

static bool reshape_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    Shape asked;
    if (!op_shape(plan, 1, "shape", &asked, err))
        return false;
    const bool copies_zeros = !node_int(plan->node, "allowzero", 0);
    Shape shape = asked;
    int inferred = -1;
    size_t known = 1;
    bool is_valid = true;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t *dim = &shape.dims[axis];
        if (*dim == 0 && copies_zeros)
            *dim = axis < x->shape.rank ? x->shape.dims[axis] : -2;
        if (*dim == -1 && inferred < 0)
            inferred = axis;
        else if (*dim < 0 || __builtin_mul_overflow(known, *dim, &known))
            is_valid = false;
    }

    const size_t count = shape_count(&x->shape);
    if (!is_valid || (inferred < 0 ? known != count : known == 0 || count % known != 0))
        return error_set(err, ERR_INVALID, "cannot reshape %s to %s", shape_text(&x->shape).text,
                         shape_text(&asked).text);
    if (inferred >= 0)
        shape.dims[inferred] = (int64_t)(count / known);
    return view_as(plan, &shape, err);
}

static bool flatten_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    const int64_t given = node_int(plan->node, "axis", 1);
    int axis = from->rank;
    if (given != from->rank && !op_resolve_axis(given, from->rank, &axis, err))
        return false;
    const Shape shape = shape_matrix(shape_span(from, 0, axis), shape_span(from, axis, from->rank));
    return view_as(plan, &shape, err);
}

static bool squeeze_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Axes axes;
    if (!op_axes(plan, 1, "axes", &axes, err))
        return false;
    Shape shape = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        if (axes.is_given && axes.count > 0 ? !axes.has[axis] : from->dims[axis] != 1)
            shape.dims[shape.rank++] = from->dims[axis];
        else if (from->dims[axis] != 1)
            return error_set(err, ERR_INVALID, "cannot squeeze axis %d of %s, which is not 1", axis,
                             shape_text(from).text);
    }
    return view_as(plan, &shape, err);
}

static bool unsqueeze_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Integers given;
    if (!op_integers(plan, 1, "axes", &given, err) ||
        !op_require_room(from->rank + given.count, err))
        return false;
    if (!given.is_given)
        return error_set(err, ERR_BAD_MODEL, "axes is missing");
    Shape shape = {.rank = from->rank + (int)given.count};
    Axes axes;
    if (!op_resolve_axes(&given, shape.rank, &axes, err))
        return false;
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes.has[axis] ? 1 : from->dims[next++];
    return view_as(plan, &shape, err);
}

static bool align_configure(OpPlan *plan, Error *err)
{
    Shape shape = plan->in[0]->shape;
    const int64_t axis = node_int(plan->node, "axis", 0);
    while (axis >= 0 && axis < plan->in[1]->shape.rank - shape.rank)
        shape.dims[shape.rank++] = 1;
    return view_as(plan, &shape, err);
}

static int clamp_axis(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)axis + rank;
    return axis > rank ? rank : (int)axis;
}

/* The state holds the values of the output. */
static bool shape_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    Shape *values = OP_STATE(Shape, plan);
    values->rank = 0;
    shape_append(values, from, clamp_axis(node_int(plan->node, "start", 0), from->rank),
                 clamp_axis(node_int(plan->node, "end", from->rank), from->rank));
    plan->phases[0].items = 1;
    return op_describe(plan->out[0], DTYPE_I64, &(Shape){1, {values->rank}}, err);
}

static bool size_configure(OpPlan *plan, Error *err)
{
    *OP_STATE(Shape, plan) = shape_vector(shape_count(&plan->in[0]->shape));
    plan->phases[0].items = 1;
    return op_describe(plan->out[0], DTYPE_I64, &(Shape){0}, err);
}

static void shape_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    memcpy(plan->out[0]->data, OP_STATE(const Shape, plan)->dims, tensor_bytes(plan->out[0]));
}

const OpDef op_align = {"Align", 2, 2, 1, .configure = align_configure};

const OpDef shape_ops[] = {
    {"Dropout", 1, 3, 2, .prepare = dropout_prepare, .configure = dropout_configure,
     .run = dropout_run},
    {"Flatten", 1, 1, 1, .configure = flatten_configure},
    {"Identity", 1, 1, 1, .takes_sequences = true, .configure = identity_configure},
    {"Reshape", 1, 2, 1, .configure = reshape_configure},
    {"Shape", 1, 1, 1, .configure = shape_configure, .run = shape_run},
    {"Size", 1, 1, 1, .configure = size_configure, .run = shape_run},
    {"Squeeze", 1, 2, 1, .configure = squeeze_configure},
    {"Unsqueeze", 1, 2, 1, .configure = unsqueeze_configure},
    {0},
};
