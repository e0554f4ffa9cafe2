/* Running sums and products along an axis. */
#include <string.h>

#include "engine/ops/general/arithmetic.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"

enum {
    WIDEST_ROW = 1024 /* of lines that are summed in the output itself, with no conversion */
};

typedef struct {
    Around around;
    Binary operation;
    DType working;
    size_t width; /* of the lines in an item */
    bool is_exclusive;
    bool is_reversed;
} Running;

static bool running_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    Running *running = OP_STATE(Running, plan);
    *running = (Running){.operation = *(const Binary *)plan->node->op->variant,
                         .working = dtype_widest(x->dtype),
                         .is_exclusive = node_int(plan->node, "exclusive", 0),
                         .is_reversed = node_int(plan->node, "reverse", 0)};
    const Around *around = &running->around;
    int64_t axis = 0;
    if (!op_require_numbers(x, "the input", err) ||
        !op_scalar(plan, 1, "axis", DTYPE_I64, &axis, err) ||
        !op_around(&x->shape, axis, &running->around, err))
        return false;
    plan->crossed_axes = axis_bit(around->axis);
    running->width = BLOCK;
    if (around->inner > 1 && (x->dtype == DTYPE_F32 || x->dtype == running->working)) {
        running->working = x->dtype;
        running->width = WIDEST_ROW;
    }
    if (around->length > 0)
        plan->phases[0] = (OpPhase){around->outer * divide_up(around->inner, running->width),
                                    2 * around->length * size_min(around->inner, running->width)};
    return op_describe(plan->out[0], x->dtype, &x->shape, err);
}

/* Total i becomes total i - 1 with term i, where total -1 is `*carried`, which moves on. */
static void accumulate(const Running *running, Block *totals, const void *terms, size_t n,
                       Block *carried)
{
    const bool adds = running->operation == BINARY_ADD;
    if (running->working == DTYPE_F64) {
        double total = carried->reals[0];
        for (size_t i = 0; i < n; i++) {
            const double term = ((const double *)terms)[i];
            totals->reals[i] = total = adds ? total + term : total * term;
        }
    } else {
        uint64_t total = carried->naturals[0];
        for (size_t i = 0; i < n; i++) {
            const uint64_t term = ((const uint64_t *)terms)[i];
            totals->naturals[i] = total = adds ? total + term : total * term;
        }
    }
    carried->naturals[0] = totals->naturals[n - 1];
}

/* Neighbouring lines: the terms of the first lie from `start` on, `step` apart. */
typedef struct {
    ptrdiff_t start;
    ptrdiff_t step;
    ptrdiff_t shift; /* from a term to its total */
    size_t length;
    size_t width;
} Lines;

/* Each step reads the totals that the one before it wrote. */
static void run_in_place(const OpPlan *plan, Lines lines)
{
    const Running *running = OP_STATE(const Running, plan);
    const Tensor *out = plan->out[0];
    for (size_t i = 0; i < lines.length; i++, lines.start += lines.step) {
        const ptrdiff_t at = lines.start + lines.shift;
        const void *terms = tensor_at(plan->in[0], lines.start);
        if (i == 0)
            memcpy(tensor_at(out, at), terms, lines.width * dtype_size(out->dtype));
        else
            binary_apply_dense(plan->kernels, running->operation, out->dtype, tensor_at(out, at),
                               tensor_at(out, at - lines.step), terms, lines.width);
    }
}

static void run_widened(const OpPlan *plan, Lines lines, const Tensor *neutral)
{
    const Running *running = OP_STATE(const Running, plan);
    const Kernels *kernels = plan->kernels;
    const DType working = running->working;
    const size_t width = lines.width;
    Block carried;
    Block block;
    memmove(&carried, numbers_read(kernels, &block, working, neutral, 0, 0, width),
            width * sizeof(uint64_t));
    for (size_t i = 0; i < lines.length; i += width == 1 ? BLOCK : 1) {
        const ptrdiff_t at = lines.start + (ptrdiff_t)i * lines.step;
        const size_t n = width == 1 ? size_min(BLOCK, lines.length - i) : width;
        const ptrdiff_t apart = width == 1 ? lines.step : 1;
        const void *terms = numbers_read(kernels, &block, working, plan->in[0], at, apart, n);
        if (width == 1)
            accumulate(running, &block, terms, n, &carried);
        else
            binary_apply_dense(kernels, running->operation, working, &carried, &carried, terms, n);
        numbers_write(kernels, plan->out[0], at + lines.shift, apart,
                      width == 1 ? &block : &carried, working, n);
    }
}

static void run_lines(const OpPlan *plan, Lines lines)
{
    const Running *running = OP_STATE(const Running, plan);
    const Tensor *out = plan->out[0];
    const Tensor neutral = {DTYPE_I64, .data = &(int64_t){running->operation != BINARY_ADD}};
    if (running->is_reversed) {
        lines.start += (ptrdiff_t)(lines.length - 1) * lines.step;
        lines.step = -lines.step;
    }
    if (running->is_exclusive) {
        Block block;
        copy_line(tensor_at(out, lines.start), 1,
                  numbers_read(plan->kernels, &block, out->dtype, &neutral, 0, 0, 1), 0,
                  lines.width, dtype_size(out->dtype));
        lines.shift = lines.step;
        lines.length--;
    }
    if (running->width == WIDEST_ROW)
        run_in_place(plan, lines);
    else
        run_widened(plan, lines, &neutral);
}

static void running_run(const OpPlan *plan, const OpWork *work)
{
    const Around around = OP_STATE(const Running, plan)->around;
    const size_t width = OP_STATE(const Running, plan)->width;
    const size_t blocks = divide_up(around.inner, width);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t column = item % blocks * width;
        const Lines lines = {.start = item / blocks * around.length * around.inner + column,
                             .step = around.inner,
                             .length = around.length,
                             .width = size_min(width, around.inner - column)};
        run_lines(plan, lines);
    }
}

const OpDef cumulative_ops[] = {
    {"CumProd", 2, 2, 1, &(const Binary){BINARY_MULTIPLY}, .configure = running_configure,
     .run = running_run},
    {"CumSum", 2, 2, 1, &(const Binary){BINARY_ADD}, .configure = running_configure,
     .run = running_run},
    {0},
};
