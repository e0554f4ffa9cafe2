/* Operators that pass over their input in order: running totals, NonZero and Det. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arithmetic.h"
#include "engine/ops/general/numbers.h"

typedef struct {
    Around around;
    Binary operation;
    DType working;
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
    if (around->length > 0)
        plan->phases[0] = (OpPhase){around->outer * divide_up(around->inner, BLOCK),
                                    2 * around->length * size_min(around->inner, BLOCK)};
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

/* Runs along `width` neighbouring lines, the first of which starts at `start`. */
static bool run_lines(const OpPlan *plan, ptrdiff_t start, size_t width, Error *err)
{
    const Running *running = OP_STATE(const Running, plan);
    const Kernels *kernels = plan->kernels;
    const DType working = running->working;
    const Tensor *out = plan->out[0];
    ptrdiff_t length = (ptrdiff_t)running->around.length;
    ptrdiff_t step = (ptrdiff_t)running->around.inner;
    if (running->is_reversed) {
        start += (length - 1) * step;
        step = -step;
    }
    Block carried;
    Block block;
    const Tensor neutral = {DTYPE_I64, .data = &(int64_t){running->operation != BINARY_ADD}};
    memmove(&carried, numbers_read(kernels, &block, working, &neutral, 0, 0, width),
            width * sizeof(uint64_t));
    const ptrdiff_t shift = running->is_exclusive ? step : 0;
    if (running->is_exclusive) {
        numbers_write(kernels, out, start, 1, &carried, working, width);
        length--;
    }

    for (ptrdiff_t i = 0; i < length; i += width == 1 ? BLOCK : 1) {
        const ptrdiff_t at = start + i * step;
        const size_t n = width == 1 ? size_min(BLOCK, (size_t)(length - i)) : width;
        const ptrdiff_t apart = width == 1 ? step : 1;
        const void *terms = numbers_read(kernels, &block, working, plan->in[0], at, apart, n);
        if (width == 1)
            accumulate(running, &block, terms, n, &carried);
        else if (!binary_apply_dense(kernels, running->operation, working, &carried, &carried,
                                     terms, n, err))
            return false;
        numbers_write(kernels, out, at + shift, apart, width == 1 ? &block : &carried, working, n);
    }
    return true;
}

static bool running_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    const Around around = OP_STATE(const Running, plan)->around;
    const size_t blocks = divide_up(around.inner, BLOCK);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t column = item % blocks * BLOCK;
        if (!run_lines(plan, item / blocks * around.length * around.inner + column,
                       size_min(BLOCK, around.inner - column), err))
            return false;
    }
    return true;
}

/* Lists the positions in a block of the input that are not zero, and gives their count. */
static size_t find_non_zero(const OpPlan *plan, size_t first, size_t *positions)
{
    const Tensor *x = plan->in[0];
    const size_t n = size_min(BLOCK, shape_count(&x->shape) - first);
    Block block;
    const uint8_t *flags = numbers_read(plan->kernels, &block, DTYPE_BOOL, x, first, 1, n);
    size_t count = 0;
    for (size_t i = 0; i < n; count += flags[i++])
        positions[count] = first + i;
    return count;
}

static bool non_zero_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_numbers(x, "the input", err))
        return false;
    size_t positions[BLOCK];
    size_t count = 0;
    for (size_t first = 0; first < shape_count(&x->shape); first += BLOCK)
        count += find_non_zero(plan, first, positions);
    const Shape shape = shape_matrix((size_t)x->shape.rank, count);
    plan->phases[0].items = shape_count(&shape) > 0;
    return op_describe(plan->out[0], DTYPE_I64, &shape, err);
}

static bool non_zero_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)work, (void)err;
    const Shape shape = plan->in[0]->shape;
    const int last = shape.rank - 1;
    size_t positions[BLOCK] = {0};
    const size_t total = (size_t)plan->out[0]->shape.dims[1];
    int64_t *out = plan->out[0]->data;
    int64_t at[MAX_RANK] = {0};
    size_t previous = 0;
    for (size_t first = 0; first < shape_count(&shape); first += BLOCK) {
        const size_t count = find_non_zero(plan, first, positions);
        for (size_t i = 0; i < count; previous = positions[i++], out++) {
            at[last] += (int64_t)(positions[i] - previous);
            for (int axis = last; axis > 0 && at[axis] >= shape.dims[axis]; axis--) {
                at[axis - 1] += at[axis] / shape.dims[axis];
                at[axis] %= shape.dims[axis];
            }
            for (int axis = 0; axis <= last; axis++)
                out[axis * total] = at[axis];
        }
    }
    return true;
}

static bool det_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_numbers(x, "the input", err) ||
        !op_require_rank(x, "the input", 2, MAX_RANK, err))
        return false;
    Shape shape = x->shape;
    shape.rank -= 2;
    const size_t n = (size_t)shape.dims[shape.rank];
    if (shape.dims[shape.rank + 1] != shape.dims[shape.rank])
        return error_set(err, ERR_INVALID, "the matrices of %s are not square",
                         shape_text(&x->shape).text);
    plan->phases[0] = (OpPhase){shape_count(&shape), n * n * 8};
    plan->thread_bytes = n * n * sizeof(double);
    return op_describe(plan->out[0], x->dtype, &shape, err);
}

/* By elimination with partial pivoting, which overwrites the matrix. */
static double determinant(double *matrix, size_t n)
{
    double product = 1;
    for (size_t k = 0; k < n; k++) {
        double *top = matrix + k * n;
        double *pivot = top;
        for (double *row = top; row < matrix + n * n; row += n)
            pivot = fabs(row[k]) > fabs(pivot[k]) ? row : pivot;
        if (pivot[k] == 0)
            return 0;
        product *= pivot == top ? pivot[k] : -pivot[k];
        for (size_t i = k; i < n; i++) {
            const double held = top[i];
            top[i] = pivot[i];
            pivot[i] = held;
        }
        for (double *row = top + n; row < matrix + n * n; row += n) {
            const double factor = row[k] / top[k];
            SIMD_FOR (size_t i = k; i < n; i++)
                row[i] -= factor * top[i];
        }
    }
    return product;
}

static bool det_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const Tensor *x = plan->in[0];
    const size_t n = (size_t)x->shape.dims[x->shape.rank - 1];
    for (size_t item = work->begin; item < work->end; item++) {
        numbers_convert(plan->kernels, work->scratch, DTYPE_F64, tensor_at(x, item * n * n),
                        x->dtype, n * n);
        const double result = determinant(work->scratch, n);
        numbers_write(plan->kernels, plan->out[0], item, 1, &result, DTYPE_F64, 1);
    }
    return true;
}

const OpDef sweep_ops[] = {
    {"CumProd", 2, 2, 1, &(const Binary){BINARY_MULTIPLY}, .configure = running_configure,
     .run = running_run},
    {"CumSum", 2, 2, 1, &(const Binary){BINARY_ADD}, .configure = running_configure,
     .run = running_run},
    {"Det", 1, 1, 1, .configure = det_configure, .run = det_run},
    {"NonZero", 1, 1, 1, .configure = non_zero_configure, .run = non_zero_run},
    {0},
};
