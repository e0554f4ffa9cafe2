#include "engine/ops/transformer/gated_activation.h"

static bool gate_configure(OpPlan *plan, Error *err)
{
    (void)err;
    const Shape *input = &plan->in[0]->shape;
    const size_t rows = (size_t)input->dims[0];
    const size_t width = (size_t)input->dims[1] / 2;
    const Shape shape = shape_matrix(rows, width);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->phases[0] = (OpPhase){.items = rows, .cost = 4 * width};
    return true;
}

static void gate_run(const OpPlan *plan, const OpWork *work)
{
    const Activation *activation = plan->node->params;
    const size_t width = (size_t)plan->out[0]->shape.dims[1];
    for (size_t row = work->begin; row < work->end; row++) {
        const float *gate = (const float *)plan->in[0]->data + row * 2 * width;
        float *out = (float *)plan->out[0]->data + row * width;
        plan->kernels->activate(out, gate, width, *activation);
        plan->kernels->affine(out, out, width, gate + width, NULL);
    }
}

const OpDef op_gate = {"Gate", 1, 1, 1, .configure = gate_configure, .run = gate_run};
