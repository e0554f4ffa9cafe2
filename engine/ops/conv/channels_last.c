/* Moves between ONNX's layout of images and the one that convolution and pooling compute in. */
#include "engine/ops/fused.h"
#include "engine/ops/general/strided.h"

int channels_last_source(int axis, int rank)
{
    return axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1;
}

int channels_first_source(int axis, int rank)
{
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

static bool move_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    int order[MAX_RANK];
    for (int axis = 0; axis < from->rank; axis++)
        order[axis] = plan->node->op == &op_channels_last ? channels_last_source(axis, from->rank)
                                                          : channels_first_source(axis, from->rank);
    const Strided moved = strided_permute(from, order);
    return strided_configure(plan, &moved, NULL, err);
}

const OpDef op_channels_last = {"ChannelsLast",    1, 1, 1, .configure = move_configure,
                                .run = strided_run};
const OpDef op_channels_first = {"ChannelsFirst",   1, 1, 1, .configure = move_configure,
                                 .run = strided_run};
