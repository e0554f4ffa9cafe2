#pragma once

#include "engine/ops/op.h"

/* (x, optional residual) -> x, normalised over its last axis, + residual. Its params are a Norm. */
extern const OpDef op_norm;

typedef struct {
    Norm query;
    Norm key;
    size_t query_heads;
    size_t key_heads;
} HeadNorms;

/* [rows, queries | keys | values] -> the same, with each head of the first two normalised */
extern const OpDef op_head_norms;

/* [rows, columns] -> each row over its length. It has no params. */
extern const OpDef op_unit_length;
