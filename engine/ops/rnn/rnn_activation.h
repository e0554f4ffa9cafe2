/* The functions that a recurrent operator's `activations` attribute names. */
#pragma once

#include "engine/ops/general/arguments.h"

typedef struct GateKind GateKind;

typedef struct {
    const GateKind *kind;
    float alpha;
    float beta;
    float clip; /* on the input; infinite for none */
} Gate;

/* Reads `each` functions for each direction. `defaults` names those of one. */
bool gates_read(Gate *gates, const Node *node, const char *const *defaults, size_t each,
                size_t directions, Error *err);

void gate_apply(const Gate *gate, const Kernels *kernels, float *out, const float *x, size_t n);
