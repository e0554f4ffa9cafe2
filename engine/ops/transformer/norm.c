#include "engine/ops/transformer/norm.h"

#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"

static bool norm_configure(OpPlan *plan, Error *err)
{
    const Norm *norm = plan->node->params;
    const Tensor *x = plan->in[0];
    if (!op_require_dtype(x, "the input", DTYPE_F32, err) || !op_require_depth(x, norm->size, err))
        return false;
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->in_place = true;
    plan->phases[0] = (OpPhase){.items = count_lines(x), .cost = norm->size};
    return true;
}

static void norm_run(const OpPlan *plan, const OpWork *work)
{
    const Norm *norm = plan->node->params;
    const float *x = plan->in[0]->data;
    float *out = plan->out[0]->data;
    const float *residual = floats_of(op_input(plan, 1));
    for (size_t at = work->begin * norm->size; at < work->end * norm->size; at += norm->size) {
        plan->kernels->normalize(out + at, x + at, norm);
        if (residual)
            plan->kernels->affine(out + at, out + at, norm->size, NULL, residual + at);
    }
}

static bool rows_configure(OpPlan *plan, Error *err)
{
    (void)err;
    const Shape *shape = &plan->in[0]->shape;
    tensor_describe(plan->out[0], DTYPE_F32, shape);
    plan->in_place = true;
    plan->phases[0] = (OpPhase){.items = (size_t)shape->dims[0], .cost = (size_t)shape->dims[1]};
    return true;
}

static void head_norms_run(const OpPlan *plan, const OpWork *work)
{
    const HeadNorms *norms = plan->node->params;
    const size_t width = (size_t)plan->in[0]->shape.dims[1];
    for (size_t row = work->begin; row < work->end; row++) {
        float *out = (float *)plan->out[0]->data + row * width;
        if (plan->out[0]->data != plan->in[0]->data)
            memcpy(out, (const float *)plan->in[0]->data + row * width, width * sizeof *out);
        for (size_t head = 0; head < norms->query_heads + norms->key_heads; head++) {
            const Norm *norm = head < norms->query_heads ? &norms->query : &norms->key;
            plan->kernels->normalize(out + head * norm->size, out + head * norm->size, norm);
        }
    }
}

static void unit_length_run(const OpPlan *plan, const OpWork *work)
{
    const size_t width = (size_t)plan->in[0]->shape.dims[1];
    for (size_t row = work->begin; row < work->end; row++) {
        const float *x = (const float *)plan->in[0]->data + row * width;
        const float length = fmaxf(sqrtf(floats_dot(x, x, width)), 1e-12F);
        plan->kernels->affine_uniform((float *)plan->out[0]->data + row * width, x, width,
                                      1 / length, 0);
    }
}

const OpDef op_norm = {"Norm", 1, 2, 1, .configure = norm_configure, .run = norm_run};
const OpDef op_head_norms = {"HeadNorms",          1, 1, 1, .configure = rows_configure,
                             .run = head_norms_run};
const OpDef op_unit_length = {"UnitLength",          1, 1, 1, .configure = rows_configure,
                              .run = unit_length_run};
