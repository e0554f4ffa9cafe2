#include "engine/ops/transformer/rotary.h"

#include <math.h>
#include <string.h>

static bool angles_configure(OpPlan *plan, Error *err)
{
    const RotaryParams *params = plan->node->params;
    const size_t rows = shape_count(&plan->in[0]->shape);
    const Shape shape = shape_matrix(rows, params->head_size);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->phases[0] = (OpPhase){.items = rows, .cost = 16 * params->head_size};
    return op_require_dtype(plan->in[0], "the positions", DTYPE_I32, err);
}

static void angles_run(const OpPlan *plan, const OpWork *work)
{
    const RotaryParams *params = plan->node->params;
    const int32_t *positions = plan->in[0]->data;
    const size_t half = params->head_size / 2;
    for (size_t row = work->begin; row < work->end; row++) {
        float *out = (float *)plan->out[0]->data + row * params->head_size;
        for (size_t i = 0; i < half; i++)
            sincosf((float)positions[row] * params->frequencies[i], &out[half + i], &out[i]);
    }
}

static bool rotate_configure(OpPlan *plan, Error *err)
{
    (void)err;
    const Shape *shape = &plan->in[0]->shape;
    tensor_describe(plan->out[0], DTYPE_F32, shape);
    plan->in_place = true;
    plan->phases[0] = (OpPhase){.items = (size_t)shape->dims[0], .cost = (size_t)shape->dims[1]};
    return true;
}

static void rotate_run(const OpPlan *plan, const OpWork *work)
{
    const RotaryParams *params = plan->node->params;
    const size_t width = (size_t)plan->in[0]->shape.dims[1];
    const size_t half = params->head_size / 2;
    for (size_t row = work->begin; row < work->end; row++) {
        const float *x = (const float *)plan->in[0]->data + row * width;
        const float *cosines = (const float *)plan->in[1]->data + row * params->head_size;
        float *out = (float *)plan->out[0]->data + row * width;
        if (out != x)
            memcpy(out, x, width * sizeof *out);
        for (size_t head = 0; head < params->heads; head++)
            plan->kernels->rotate(out + head * params->head_size, cosines, cosines + half, half);
    }
}

const OpDef op_rotary_angles = {"RotaryAngles",   1, 1, 1, .configure = angles_configure,
                                .run = angles_run};

const OpDef op_rotate = {"Rotate", 2, 2, 1, .configure = rotate_configure, .run = rotate_run};
