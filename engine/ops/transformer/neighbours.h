#pragma once

#include "engine/ops/op.h"

enum {
    NEIGHBOURS = 3
};

/* [frames, channels] -> [frames / stride, channels * NEIGHBOURS]: each channel of a frame between
 * that of the frames beside it, or 0 past the ends. A convolution is then a linear layer of its
 * weights as they are stored. Its params are the stride, a size_t. */
extern const OpDef op_neighbours;
