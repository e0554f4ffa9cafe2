#include "engine/ops/fused.h"

static bool activate_configure(OpPlan *plan, Error *err)
{
    tensor_describe(plan->out[0], DTYPE_F32, &plan->in[0]->shape);
    plan->in_place = true;
    plan->phases[0] = (OpPhase){.items = shape_count(&plan->in[0]->shape), .cost = 1};
    return op_require_floats(plan, 0, 1, err);
}

static void activate_run(const OpPlan *plan, const OpWork *work)
{
    plan->kernels->activate((float *)plan->out[0]->data + work->begin,
                            floats_of(plan->in[0]) + work->begin, work->end - work->begin,
                            node_activation(plan->node));
}

const OpDef op_activate = {"Activate",         1, 1, 1, .configure = activate_configure,
                           .run = activate_run};
