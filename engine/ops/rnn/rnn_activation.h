/* The functions that a recurrent operator's `activations` attribute names. */
#pragma once

#include "engine/ops/general/arguments.h"

typedef struct RnnActivationKind RnnActivationKind;

typedef struct {
    const RnnActivationKind *kind;
    float alpha;
    float beta;
    float clip; /* on the input; infinite for none */
} RnnActivation;

/* Reads `each` functions for each direction. `defaults` names those of one. */
bool rnn_activations_read(RnnActivation *functions, const Node *node, const char *const *defaults,
                          size_t each, size_t directions, Error *err);

void rnn_activate(const RnnActivation *function, const Kernels *kernels, float *out, const float *x,
                  size_t n);
