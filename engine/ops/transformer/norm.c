#include "engine/ops/transformer/norm.h"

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
    for (size_t row = work->begin; row < work->end; row++)
        plan->kernels->normalize(out + row * norm->size, x + row * norm->size, norm);
}

const OpDef op_norm = {"Norm", 1, 1, 1, .configure = norm_configure, .run = norm_run};
