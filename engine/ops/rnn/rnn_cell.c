#include "engine/ops/rnn/rnn_cell.h"

#include <math.h>

static void multiply(const RnnStep *step, size_t gate, const float *rows, size_t first, size_t end)
{
    const Matmul job = {.a = rows,
                        .a_stride = step->size,
                        .rows = step->rows,
                        .b = step->weights[gate],
                        .out = step->gates[gate],
                        .out_stride = step->size,
                        .bias = step->bias ? step->bias + gate * step->size : NULL};
    step->kernels->matmul(&job, first, end);
}

static bool resets_before(const Node *node)
{
    return node->op->variant == &gru_cell && node_int(node, "linear_before_reset", 0) == 0;
}

size_t rnn_early_gates(const Node *node)
{
    return ((const RnnCell *)node->op->variant)->gates - resets_before(node);
}

void rnn_multiply_gate(const RnnStep *step, size_t gate, size_t first, size_t end)
{
    multiply(step, gate, step->hidden, first, end);
}

/* Completes a row of a gate: function(gate * factors + input). `factors` may be NULL. */
static float *open_gate(const RnnStep *step, size_t row, size_t gate, size_t function,
                        const float *factors)
{
    const size_t n = step->size;
    float *values = step->gates[gate] + row * n;
    step->kernels->affine(values, values, n, factors, step->inputs[row] + gate * n);
    rnn_activate(&step->functions[function], step->kernels, values, values, n);
    return values;
}

static void step_rnn(const RnnStep *step)
{
    for (size_t row = 0; row < step->rows; row++) {
        if (step->inputs[row])
            step->kernels->affine(step->hidden + row * step->size, open_gate(step, row, 0, 0, NULL),
                                  step->size, NULL, NULL);
    }
}

static void step_gru(const RnnStep *step)
{
    enum {
        UPDATE,
        RESET,
        CANDIDATE
    };
    const Kernels *kernels = step->kernels;
    const size_t n = step->size;
    const bool resets_after = !resets_before(step->node);
    for (size_t row = 0; row < step->rows; row++) {
        const float *reset = step->inputs[row] ? open_gate(step, row, RESET, 0, NULL) : NULL;
        if (!resets_after)
            kernels->affine(step->memory + row * n, step->hidden + row * n, n, reset, NULL);
    }
    if (!resets_after)
        multiply(step, CANDIDATE, step->memory, 0, packed_panels(&step->weights[CANDIDATE]));

    for (size_t row = 0; row < step->rows; row++) {
        if (!step->inputs[row])
            continue;
        float *hidden = step->hidden + row * n;
        float *update = open_gate(step, row, UPDATE, 0, NULL);
        const float *candidate =
            open_gate(step, row, CANDIDATE, 1, resets_after ? step->gates[RESET] + row * n : NULL);
        kernels->affine(hidden, hidden, n, update, NULL);
        kernels->affine_uniform(update, update, n, -1, 1);
        kernels->affine(hidden, candidate, n, update, hidden);
    }
}

static void peep(const RnnStep *step, size_t row, size_t gate)
{
    const size_t n = step->size;
    float *values = step->gates[gate] + row * n;
    if (step->peepholes)
        step->kernels->affine(values, step->memory + row * n, n, step->peepholes + gate * n,
                              values);
}

static void step_lstm(const RnnStep *step)
{
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    const Kernels *kernels = step->kernels;
    const size_t n = step->size;
    const bool is_coupled = node_int(step->node, "input_forget", 0) != 0;
    for (size_t row = 0; row < step->rows; row++) {
        if (!step->inputs[row])
            continue;
        float *hidden = step->hidden + row * n;
        float *memory = step->memory + row * n;
        peep(step, row, INPUT);
        peep(step, row, FORGET);
        const float *input = open_gate(step, row, INPUT, 0, NULL);
        float *forget = open_gate(step, row, FORGET, 0, NULL);
        if (is_coupled)
            kernels->affine_uniform(forget, input, n, -1, 1);
        kernels->affine(memory, memory, n, forget, NULL);
        kernels->affine(memory, open_gate(step, row, CANDIDATE, 1, NULL), n, input, memory);

        peep(step, row, OUTPUT);
        RnnActivation squash = step->functions[2];
        squash.clip = INFINITY; /* only gates are clipped */
        rnn_activate(&squash, kernels, hidden, memory, n);
        kernels->affine(hidden, hidden, n, open_gate(step, row, OUTPUT, 0, NULL), NULL);
    }
}

const RnnCell rnn_cell = {1, 1, {"Tanh"}, step_rnn};
const RnnCell gru_cell = {3, 2, {"Sigmoid", "Tanh"}, step_gru};
const RnnCell lstm_cell = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm};
