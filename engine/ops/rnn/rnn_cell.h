/* One step of a recurrent network, in one direction, for a few rows of a batch. */
#pragma once

#include "engine/ops/rnn/rnn_activation.h"

enum {
    MAX_GATES = 4,
    MAX_FUNCTIONS = 3,
};

typedef struct {
    const Kernels *kernels;
    const Node *node;
    const RnnActivation *functions;
    Packed weights[MAX_GATES]; /* on the hidden state */
    const float *bias;         /* NULL, or [gates, size] */
    const float *peepholes;    /* NULL, or [3, size] */
    size_t size;
    size_t rows;

    /* Each is [rows, size]. */
    float *hidden;
    float *memory;           /* an LSTM's cell, or a GRU's scratch */
    float *gates[MAX_GATES]; /* scratch */

    /* What the input adds to each row's gates, [gates, size]. NULL leaves the row as it is. */
    const float *const *inputs;
} RnnStep;

typedef struct {
    size_t gates;
    size_t function_count;
    const char *functions[MAX_FUNCTIONS]; /* the defaults */
    void (*step)(const RnnStep *step);    /* once its early gates are multiplied */
} RnnCell;

/* How many gates, from the first, need only the hidden state to be multiplied. */
size_t rnn_early_gates(const Node *node);

/* Computes panels [first, end) of an early gate. */
void rnn_multiply_gate(const RnnStep *step, size_t gate, size_t first, size_t end);

extern const RnnCell rnn_cell, gru_cell, lstm_cell;
