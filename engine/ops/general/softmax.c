/* Operators that map each line along an axis to another. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"

enum {
    LINES_AT_ONCE = 16, /* that are turned into rows, when the axis is not the last */
    SHORT_ROW = 64,     /* up to here, each step is taken for many rows at once */
    ROWS_AT_ONCE = 128,
};

/* Dense rows. `out` may be `x`. */
typedef struct {
    float *out;
    const float *x;
    size_t count; /* at most ROWS_AT_ONCE */
    size_t length;
} Rows;

typedef struct {
    void (*map)(const OpPlan *plan, Rows rows);
    int flattens_before; /* the opset before which a line spans all the axes from `axis` on */
} LineFunction;

typedef struct {
    size_t length;
    size_t inner; /* elements after the axis */
} LineState;

static void fold_rows(const Kernels *kernels, float *totals, Rows rows, Fold fold)
{
    kernels->fold(totals, &(Series){rows.x, rows.count, rows.length, rows.length, 1}, fold);
}

/* Combines each row with its own one of `numbers`. */
static void combine_rows(const Kernels *kernels, Rows rows, const float *numbers, Binary operation)
{
    const BinaryRows pairs = {
        {rows.x, rows.length, false}, {numbers, 1, true}, rows.count, rows.length};
    kernels->combine(rows.out, &pairs, operation);
}

static void softmax(const OpPlan *plan, Rows rows)
{
    const Kernels *kernels = plan->kernels;
    const size_t n = rows.length;
    if (n > SHORT_ROW) {
        for (size_t i = 0; i < rows.count; i++)
            kernels->softmax(rows.out + i * n, rows.x + i * n, n, 1, NULL);
        return;
    }
    float totals[ROWS_AT_ONCE];
    fold_rows(kernels, totals, rows, FOLD_MAX);
    combine_rows(kernels, rows, totals, BINARY_SUBTRACT);
    rows.x = rows.out;
    kernels->activate(rows.out, rows.x, rows.count * n, ACTIVATION_EXP);
    fold_rows(kernels, totals, rows, FOLD_SUM);
    combine_rows(kernels, rows, totals, BINARY_DIVIDE);
}

static void log_softmax(const OpPlan *plan, Rows rows)
{
    for (size_t at = 0; at < rows.count * rows.length; at += rows.length)
        plan->kernels->log_softmax(rows.out + at, rows.x + at, rows.length);
}

static void hardmax(const OpPlan *plan, Rows rows)
{
    (void)plan;
    for (size_t at = 0; at < rows.count * rows.length; at += rows.length) {
        size_t best = at;
        for (size_t i = at + 1; i < at + rows.length; i++)
            best = rows.x[i] > rows.x[best] ? i : best;
        memset(rows.out + at, 0, rows.length * sizeof *rows.out);
        rows.out[best] = 1;
    }
}

static void lp_normalize(const OpPlan *plan, Rows rows)
{
    const bool squares = node_int(plan->node, "p", 2) == 2;
    float norms[ROWS_AT_ONCE];
    fold_rows(plan->kernels, norms, rows, squares ? FOLD_SQUARES : FOLD_MAGNITUDES);
    for (size_t i = 0; i < rows.count; i++)
        norms[i] = norms[i] == 0 ? INFINITY : squares ? sqrtf(norms[i]) : norms[i];
    combine_rows(plan->kernels, rows, norms, BINARY_DIVIDE);
}

static bool line_check(const Node *node, Error *err)
{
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
    if (!op_require_floats(plan, 0, 1, err) ||
        !op_resolve_axis(node_int(plan->node, "axis", flattens ? 1 : -1), rank, &axis, err))
        return false;
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->in_place = true;
    plan->crossed_axes = flattens ? ~0U << axis : axis_bit(axis);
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

static void line_run(const OpPlan *plan, const OpWork *work)
{
    const LineFunction *function = plan->node->op->variant;
    const size_t length = OP_STATE(const LineState, plan)->length;
    const size_t inner = OP_STATE(const LineState, plan)->inner;
    if (inner == 1) {
        for (size_t row = work->begin; row < work->end; row += ROWS_AT_ONCE)
            function->map(plan, (Rows){(float *)plan->out[0]->data + row * length,
                                       floats_of(plan->in[0]) + row * length,
                                       size_min(ROWS_AT_ONCE, work->end - row), length});
        return;
    }
    const size_t bundles = divide_up(inner, LINES_AT_ONCE);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t first = item % bundles * LINES_AT_ONCE;
        const size_t at = item / bundles * length * inner + first;
        const float *x = floats_of(plan->in[0]) + at;
        float *out = (float *)plan->out[0]->data + at;
        const size_t lines = size_min(LINES_AT_ONCE, inner - first);
        float *rows = work->scratch;
        plan->kernels->transpose(&(Transposition){rows, x, lines, length, length, inner});
        function->map(plan, (Rows){rows, rows, lines, length});
        plan->kernels->transpose(&(Transposition){out, rows, length, lines, inner, length});
    }
}

#define LINE(title, ...)                                                                           \
    {                                                                                              \
        title, 1, 1, 1, .variant = &(const LineFunction){__VA_ARGS__}, .needs_f32 = true,          \
                        .check = line_check, .configure = line_configure, .run = line_run          \
    }

const OpDef softmax_ops[] = {
    LINE("Softmax", softmax, 13),
    LINE("LogSoftmax", log_softmax, 13),
    LINE("Hardmax", hardmax, 13),
    LINE("LpNormalization", lp_normalize, 0),
    {0},
};
