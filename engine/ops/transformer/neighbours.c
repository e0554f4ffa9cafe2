#include "engine/ops/transformer/neighbours.h"

static bool neighbours_configure(OpPlan *plan, Error *err)
{
    (void)err;
    const size_t *stride = plan->node->params;
    const int64_t *dims = plan->in[0]->shape.dims;
    const size_t rows = (size_t)dims[0] / *stride;
    const size_t width = (size_t)dims[1] * NEIGHBOURS;
    const Shape shape = shape_matrix(rows, width);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->phases[0] = (OpPhase){.items = rows, .cost = width};
    return true;
}

static void neighbours_run(const OpPlan *plan, const OpWork *work)
{
    const size_t *stride = plan->node->params;
    const size_t frames = (size_t)plan->in[0]->shape.dims[0];
    const size_t channels = (size_t)plan->in[0]->shape.dims[1];
    for (size_t row = work->begin; row < work->end; row++) {
        const size_t frame = row * *stride;
        const float *x = (const float *)plan->in[0]->data + frame * channels;
        float *out = (float *)plan->out[0]->data + row * channels * NEIGHBOURS;
        for (size_t i = 0; i < channels; i++, x++, out += NEIGHBOURS) {
            out[0] = frame > 0 ? *(x - channels) : 0;
            out[1] = *x;
            out[2] = frame + 1 < frames ? x[channels] : 0;
        }
    }
}

const OpDef op_neighbours = {"Neighbours",         1, 1, 1, .configure = neighbours_configure,
                             .run = neighbours_run};
