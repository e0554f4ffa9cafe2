/* Rotary positions for checkpoints. The angles are computed once and used by every layer. */
#pragma once

#include "engine/ops/op.h"

typedef struct {
    const float *frequencies; /* [head_size / 2] */
    size_t head_size;
    size_t heads; /* at the start of each row that turn: the queries and the keys */
} RotaryParams;

/* I32 positions [rows] -> [rows, cosines | sines] */
extern const OpDef op_rotary_angles;

/* (x [rows, columns], angles) -> x with its first heads turned */
extern const OpDef op_rotate;
