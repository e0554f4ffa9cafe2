/* Operators that map each line along an axis to another. */
#include <math.h>
#include <string.h>

#include "engine/ops/nn/common.h"

enum {
    LINES_AT_ONCE = 16 /* that are turned into rows, when the axis is not the last */
};

typedef struct {
    void (*map)(const OpPlan *plan, float *out, const float *x, size_t n);
    int flattens_before; /* the opset before which a line spans all the axes from `axis` on */
} LineFunction;

typedef struct {
    size_t length;
    size_t inner; /* elements after the axis */
} LineState;

static void softmax(const OpPlan *plan, float *out, const float *x, size_t n)
{
    plan->kernels->softmax(out, x, n, 1, NULL);
}

static void log_softmax(const OpPlan *plan, float *out, const float *x, size_t n)
{
    plan->kernels->log_softmax(out, x, n);
}

static void hardmax(const OpPlan *plan, float *out, const float *x, size_t n)
{
    (void)plan;
    size_t best = 0;
    for (size_t i = 1; i < n; i++)
        best = x[i] > x[best] ? i : best;
    memset(out, 0, n * sizeof *out);
    out[best] = 1;
}

static void lp_normalize(const OpPlan *plan, float *out, const float *x, size_t n)
{
    const bool squares = node_int(plan->node, "p", 2) == 2;
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += squares ? (double)x[i] * x[i] : fabsf(x[i]);
    const double norm = squares ? sqrt(sum) : sum;
    for (size_t i = 0; i < n; i++)
        out[i] = norm == 0 ? 0 : (float)(x[i] / norm);
}

static bool line_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                         Error *err)
{
    (void)constants, (void)packer;
    const int64_t p = node_int(node, "p", 2);
    return p == 1 || p == 2 || error_set(err, ERR_BAD_MODEL, "p must be 1 or 2");
}

static bool line_configure(OpPlan *plan, Error *err)
{
    const LineFunction *function = plan->node->op->variant;
    const Tensor *x = plan->in[0];
    const int rank = x->shape.rank;
    const bool flattens = plan->node->opset < function->flattens_before;
    int axis;
    if (!require_floats(plan, 0, 1, err) ||
        !op_resolve_axis(node_int(plan->node, "axis", flattens ? 1 : -1), rank, &axis, err))
        return false;
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->in_place = true;
    if (is_empty(x))
        return true;

    const int end = flattens ? rank : axis + 1;
    LineState *state = OP_STATE(LineState, plan);
    *state = (LineState){shape_span(&x->shape, axis, end), shape_span(&x->shape, end, rank)};
    const size_t lines = size_min(state->inner, LINES_AT_ONCE);
    plan->thread_bytes = state->inner > 1 ? lines * state->length * sizeof(float) : 0;
    plan->phases[0] = (OpPhase){shape_span(&x->shape, 0, axis) * divide_up(state->inner, lines),
                                lines * (state->length + 32) * 2};
    return true;
}

static bool line_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const LineFunction *function = plan->node->op->variant;
    const size_t length = OP_STATE(const LineState, plan)->length;
    const size_t inner = OP_STATE(const LineState, plan)->inner;
    const size_t bundles = divide_up(inner, LINES_AT_ONCE);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t first = item % bundles * LINES_AT_ONCE;
        const size_t at = item / bundles * length * inner + first;
        const float *x = floats_of(plan->in[0]) + at;
        float *out = (float *)plan->out[0]->data + at;
        if (inner == 1) {
            function->map(plan, out, x, length);
            continue;
        }
        const size_t lines = size_min(LINES_AT_ONCE, inner - first);
        float *rows = work->scratch;
        plan->kernels->transpose(&(Transposition){rows, x, lines, length, length, inner});
        for (size_t i = 0; i < lines; i++)
            function->map(plan, rows + i * length, rows + i * length, length);
        plan->kernels->transpose(&(Transposition){out, rows, length, lines, inner, length});
    }
    return true;
}

#define LINE(title, ...)                                                                           \
    {                                                                                              \
        .name = title, .min_inputs = 1, .max_inputs = 1, .max_outputs = 1,                         \
        .variant = &(const LineFunction){__VA_ARGS__}, .needs_f32 = true, .prepare = line_prepare, \
        .configure = line_configure, .run = line_run                                               \
    }

const OpDef softmax_ops[] = {
    LINE("Softmax", softmax, 13),
    LINE("LogSoftmax", log_softmax, 13),
    LINE("Hardmax", hardmax, 13),
    LINE("LpNormalization", lp_normalize, 0),
    {0},
};
