/* LayerNormalization and RMSNormalization. Passes also make them with no scale. */
#include <math.h>

#include "engine/ops/general/arguments.h"

typedef struct {
    Norm norm;
    bool deferred; /* the scale or bias needs broadcasting, so a second phase applies them */
    size_t offset; /* of the rows that wait for it */
} LayerNormState;

/* Whether the tensor, if there is one, has a value for each element of the axes from `axis` on. */
static bool spans_row(const Tensor *tensor, const Tensor *x, int axis)
{
    if (!tensor)
        return true;
    for (int back = 1; back <= tensor->shape.rank; back++) {
        if (back > x->shape.rank ||
            dim(tensor, -back) != (x->shape.rank - back < axis ? 1 : dim(x, -back)))
            return false;
    }
    return shape_count(&tensor->shape) == shape_span(&x->shape, axis, x->shape.rank);
}

static bool layer_norm_configure(OpPlan *plan, Error *err)
{
    LayerNormState *state = OP_STATE(LayerNormState, plan);
    const Tensor *x = plan->in[0];
    const Tensor *scale = op_input(plan, 1);
    const Tensor *bias = op_input(plan, 2);
    int axis;
    Shape shape = x->shape;
    if (!op_require_floats(plan, 0, 3, err) ||
        !op_resolve_axis(node_int(plan->node, "axis", -1), x->shape.rank, &axis, err) ||
        (scale && !shape_broadcast_with(&shape, &scale->shape, err)) ||
        (bias && !shape_broadcast_with(&shape, &bias->shape, err)))
        return false;

    Shape statistics = x->shape;
    for (int i = axis; i < x->shape.rank; i++)
        statistics.dims[i] = 1;
    plan->crossed_axes = ~0U << axis;
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err) ||
        !op_describe(op_output(plan, 1), DTYPE_F32, &statistics, err) ||
        !op_describe(op_output(plan, 2), DTYPE_F32, &statistics, err))
        return false;

    state->deferred = !spans_row(scale, x, axis) || !spans_row(bias, x, axis);
    state->norm = (Norm){.weight = state->deferred ? NULL : floats_of(scale),
                         .bias = state->deferred ? NULL : floats_of(bias),
                         .size = shape_span(&x->shape, axis, x->shape.rank),
                         .epsilon = node_float(plan->node, "epsilon", 1e-5F),
                         .centred = plan->node->op->max_outputs > 1};
    if (!is_empty(x) || op_output(plan, 1) || op_output(plan, 2))
        plan->phases[0] = (OpPhase){.items = shape_count(&statistics), .cost = state->norm.size};
    plan->in_place = !state->deferred && x != scale && x != bias;
    if (state->deferred)
        state->offset = shared_reserve(plan, tensor_bytes(x));
    if (state->deferred && !is_empty(plan->out[0])) {
        const size_t length = dim(plan->out[0], -1);
        plan->thread_bytes = 2 * length * sizeof(float);
        plan->phases[1] = (OpPhase){.items = shape_count(&shape) / length, .cost = length};
    }
    return true;
}

static void write_statistics(const OpPlan *plan, const Norm *norm, const float *x, size_t row)
{
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < norm->size; i++)
        sum += x[i];
    const double mean = sum / (double)norm->size;
    for (size_t i = 0; i < norm->size; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    const double values[] = {mean, 1 / sqrt(squares / (double)norm->size + norm->epsilon)};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (op_output(plan, 1 + i))
            ((float *)plan->out[1 + i]->data)[row] = (float)values[i];
    }
}

static void scale_rows(const OpPlan *plan, const OpWork *work)
{
    const Tensor normalized = {DTYPE_F32, plan->in[0]->shape,
                               shared_at(plan, OP_STATE(const LayerNormState, plan)->offset)};
    const Tensor *scale = op_input(plan, 1);
    const Tensor *bias = op_input(plan, 2);
    const Shape *shape = &plan->out[0]->shape;
    const size_t n = dim(plan->out[0], -1);
    float *spare = work->scratch;
    for (size_t row = work->begin; row < work->end; row++) {
        float *out = (float *)plan->out[0]->data + row * n;
        plan->kernels->affine(out, broadcast_row(&normalized, shape, row, out), n,
                              scale ? broadcast_row(scale, shape, row, spare) : NULL,
                              bias ? broadcast_row(bias, shape, row, spare + n) : NULL);
    }
}

static void layer_norm_run(const OpPlan *plan, const OpWork *work)
{
    const LayerNormState *state = OP_STATE(const LayerNormState, plan);
    if (work->phase == 1) {
        scale_rows(plan, work);
        return;
    }
    float *out = state->deferred ? shared_at(plan, state->offset) : plan->out[0]->data;
    for (size_t row = work->begin; row < work->end; row++) {
        const float *x = floats_of(plan->in[0]) + row * state->norm.size;
        if (plan->node->output_count > 1)
            write_statistics(plan, &state->norm, x, row);
        plan->kernels->normalize(out + row * state->norm.size, x, &state->norm);
    }
}

const OpDef layer_norm_ops[] = {
    {"LayerNormalization", 1, 3, 3, .needs_f32 = true, .configure = layer_norm_configure,
     .run = layer_norm_run},
    {"RMSNormalization", 1, 2, 1, .needs_f32 = true, .configure = layer_norm_configure,
     .run = layer_norm_run},
    {0},
};
