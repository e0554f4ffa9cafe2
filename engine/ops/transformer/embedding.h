#pragma once

#include "engine/ops/op.h"

/* Column i of the table is the vector of id i, so an output layer can be its own table. */
typedef struct {
    Packed table;
    float scale;
    Smoothing smoothing; /* when the table is I8 */
} EmbeddingParams;

/* (I32 ids [rows], optional addend [rows, depth]) -> table[id] * scale + addend.
 * Refuses an id that is out of range. */
extern const OpDef op_embedding;
