/* The normalisations that go by channel. */
#include <inttypes.h>
#include <math.h>

#include "engine/ops/fused.h"

static bool batch_check(const Node *node, Error *err)
{
    return node_int(node, "training_mode", 0) == 0 ||
           error_set(err, ERR_UNSUPPORTED,
                     "training is unsupported; export the model in eval mode");
}

static bool batch_configure(OpPlan *plan, Error *err)
{
    static const char *const roles[] = {"the scale", "the bias", "the mean", "the variance"};
    const Tensor *x = plan->in[0];
    if (!op_require_floats(plan, 0, 5, err) || !op_require_rank(x, "the input", 1, MAX_RANK, err))
        return false;
    Around *image = OP_STATE(Around, plan);
    *image = (Around){.outer = 1, .length = 1, .inner = dim(x, 0)};
    if (x->shape.rank > 1 &&
        !op_around(&x->shape, node_int(plan->node, CHANNEL_AXIS, 1), image, err))
        return false;
    const size_t channels = image->length;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (!op_require_shape(plan->in[1 + i], roles[i], shape_vector(channels), err))
            return false;
    }
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->in_place = true;
    plan->shared_bytes = 2 * channels * sizeof(float);
    plan->phases[0] = (OpPhase){.items = channels, .cost = 4};
    /* An item is a pixel, or else one channel of an image. */
    const size_t length = image->inner == 1 ? channels : image->inner;
    plan->phases[1] = (OpPhase){shape_count(&x->shape) / size_max(length, 1), length / 2};
    return true;
}

static void batch_run(const OpPlan *plan, const OpWork *work)
{
    const size_t n = plan->phases[0].items;
    float *scales = plan->shared;
    float *shifts = scales + n;
    if (work->phase == 0) {
        const float epsilon = node_float(plan->node, "epsilon", 1e-5F);
        for (size_t c = work->begin; c < work->end; c++) {
            scales[c] = floats_of(plan->in[1])[c] / sqrtf(floats_of(plan->in[4])[c] + epsilon);
            shifts[c] = floats_of(plan->in[2])[c] - floats_of(plan->in[3])[c] * scales[c];
        }
        return;
    }
    const Activation activation = node_activation(plan->node);
    const size_t inner = OP_STATE(const Around, plan)->inner;
    const size_t length = inner == 1 ? n : inner;
    for (size_t item = work->begin; item < work->end; item++) {
        const float *x = floats_of(plan->in[0]) + item * length;
        float *out = (float *)plan->out[0]->data + item * length;
        if (inner == 1)
            plan->kernels->affine(out, x, length, scales, shifts);
        else
            plan->kernels->affine_uniform(out, x, length, scales[item % n], shifts[item % n]);
        if (activation != ACTIVATION_NONE)
            plan->kernels->activate(out, out, length, activation);
    }
}

typedef struct {
    Norm norm;       /* of one group of one image */
    size_t segments; /* in a group, each with a scale and bias of its own */
    size_t groups;
} GroupState;

/* InstanceNormalization has a group for each channel. */
static bool group_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_floats(plan, 0, 3, err) || !op_require_rank(x, "the input", 2, MAX_RANK, err))
        return false;
    const size_t channels = dim(x, 1);
    const int64_t groups = node_int(plan->node, "num_groups", (int64_t)channels);
    if (groups < 1 || channels % (size_t)groups != 0)
        return error_set(err, ERR_INVALID, "%zu channels cannot form %" PRId64 " groups", channels,
                         groups);
    /* Before opset 21, GroupNormalization's scale was for each group. */
    const bool by_group = plan->node->opset < 21 && shape_count(&plan->in[1]->shape) != channels;
    const size_t scales = by_group ? (size_t)groups : channels;
    if (!op_require_shape(plan->in[1], "the scale", shape_vector(scales), err) ||
        !op_require_shape(plan->in[2], "the bias", shape_vector(scales), err))
        return false;

    GroupState *state = OP_STATE(GroupState, plan);
    *state = (GroupState){.segments = scales / (size_t)groups, .groups = (size_t)groups};
    state->norm = (Norm){.size = shape_span(&x->shape, 1, x->shape.rank) / state->groups,
                         .epsilon = node_float(plan->node, "epsilon", 1e-5F),
                         .centred = true};
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->in_place = true;
    if (!is_empty(x))
        plan->phases[0] = (OpPhase){.items = dim(x, 0) * state->groups, .cost = state->norm.size};
    return true;
}

static void group_run(const OpPlan *plan, const OpWork *work)
{
    const GroupState *state = OP_STATE(const GroupState, plan);
    const size_t length = state->norm.size / state->segments;
    for (size_t item = work->begin; item < work->end; item++) {
        float *out = (float *)plan->out[0]->data + item * state->norm.size;
        plan->kernels->normalize(out, floats_of(plan->in[0]) + item * state->norm.size,
                                 &state->norm);
        for (size_t i = 0; i < state->segments; i++, out += length) {
            const size_t at = item % state->groups * state->segments + i;
            plan->kernels->affine_uniform(out, out, length, floats_of(plan->in[1])[at],
                                          floats_of(plan->in[2])[at]);
        }
    }
}

static bool lrn_check(const Node *node, Error *err)
{
    return node_int(node, "size", 0) >= 1 ||
           error_set(err, ERR_BAD_MODEL, "size must be at least 1");
}

static bool lrn_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_floats(plan, 0, 1, err) || !op_require_rank(x, "the input", 2, MAX_RANK, err))
        return false;
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->phases[0] = (OpPhase){shape_count(&x->shape) / size_max(dim(x, -1), 1), 32 * dim(x, -1)};
    return true;
}

static void lrn_run(const OpPlan *plan, const OpWork *work)
{
    const size_t size = (size_t)node_int(plan->node, "size", 1);
    const float share = node_float(plan->node, "alpha", 1e-4F) / (float)size;
    const float beta = node_float(plan->node, "beta", 0.75F);
    const float bias = node_float(plan->node, "bias", 1);
    const size_t channels = dim(plan->in[0], -1);
    for (size_t row = work->begin; row < work->end; row++) {
        const float *x = floats_of(plan->in[0]) + row * channels;
        float *out = (float *)plan->out[0]->data + row * channels;
        for (size_t c = 0; c < channels; c++) {
            const size_t end = size_min(c + size / 2 + 1, channels);
            float squares = 0;
            for (size_t i = c - size_min(c, (size - 1) / 2); i < end; i++)
                squares += x[i] * x[i];
            out[c] = x[c] * powf(bias + share * squares, -beta);
        }
    }
}

#define GROUPED(title)                                                                             \
    {                                                                                              \
        title, 3, 3, 1, .needs_f32 = true, .configure = group_configure, .run = group_run          \
    }

const OpDef channel_norm_ops[] = {
    {"BatchNormalization", 5, 5, 1, .needs_f32 = true, .check = batch_check,
     .configure = batch_configure, .run = batch_run},
    GROUPED("GroupNormalization"),
    GROUPED("InstanceNormalization"),
    {"LRN", 1, 1, 1, .needs_f32 = true, .channels_last = 1, .check = lrn_check,
     .configure = lrn_configure, .run = lrn_run},
    {0},
};
