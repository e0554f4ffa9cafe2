#include <math.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"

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

static void det_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *x = plan->in[0];
    const size_t n = (size_t)x->shape.dims[x->shape.rank - 1];
    for (size_t item = work->begin; item < work->end; item++) {
        numbers_convert(plan->kernels, work->scratch, DTYPE_F64, tensor_at(x, item * n * n),
                        x->dtype, n * n);
        const double result = determinant(work->scratch, n);
        numbers_write(plan->kernels, plan->out[0], item, 1, &result, DTYPE_F64, 1);
    }
}

const OpDef determinant_ops[] = {
    {"Det", 1, 1, 1, .configure = det_configure, .run = det_run},
    {0},
};
