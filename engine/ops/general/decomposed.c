/* Operators that never run themselves: graph_compile writes each in terms of others. */
#include "engine/ops/op.h"

static bool refuse(OpPlan *plan, Error *err)
{
    (void)plan;
    return error_set(err, ERR_UNSUPPORTED, "it cannot run in a graph that was not compiled");
}

const OpDef decomposed_ops[] = {
    {"ConvInteger", 2, 4, 1, .configure = refuse, .needs_f32 = true},
    {"MatMulInteger", 2, 4, 1, .configure = refuse, .needs_f32 = true},
    {"MeanVarianceNormalization", 1, 1, 1, .configure = refuse, .needs_f32 = true},
    {"QLinearConv", 8, 9, 1, .configure = refuse, .needs_f32 = true},
    {"QLinearMatMul", 8, 8, 1, .configure = refuse, .needs_f32 = true},
    {0},
};
