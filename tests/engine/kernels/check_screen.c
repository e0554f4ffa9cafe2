#include <math.h>
#include <string.h>

#include "engine/kernels/screen.h"
#include "engine/tensor/half.h"
#include "tests/engine/kernels/checks.h"

enum {
    ROWS = 7
};

/* Leaves `values` as they were rounded. */
static bool pack_bytes(const Packer *packer, const MatrixView *view, float *values, Packed *out,
                       Error *err)
{
    if (!weights_reserve_bytes(packer, view, 1, 1, out, err) ||
        !weights_fill_bytes(packer, view, 1, NULL, out, err))
        return false;
    for (size_t c = 0; c < view->columns; c++)
        packed_read_column(out, c, values + c * view->depth);
    return true;
}

/* A screen of random weights that have a large mean, and are exact in `dtype`. */
static Screen make_screen(Check *check, Arena *arena, const float **weights, MatrixView view,
                          DType dtype)
{
    float *values = check_floats(check, view.depth * view.columns, 1);
    for (size_t i = 0; i < view.depth * view.columns; i++) {
        const float value = values[i] + (float)(i % view.depth % 3);
        values[i] = dtype == DTYPE_BF16  ? bf16_to_float(bf16_from_float(value))
                    : dtype == DTYPE_F16 ? f16_to_float(f16_from_float(value))
                                         : value;
    }
    view.data = *weights = values;
    const Packer packer = {.kernels = check->kernels, .arena = arena};
    const Norm norm = {.weight = check_floats(check, view.depth, 2),
                       .bias = view.columns % 2 ? check_floats(check, view.depth, 1) : NULL};
    Screen screen = {.bias = view.columns % 3 ? check_floats(check, view.columns, 4) : NULL};
    Error err;
    const bool ok = dtype == DTYPE_I8 ? pack_bytes(&packer, &view, values, &screen.table, &err) &&
                                            screen_fill(&screen, &packer, &(Norm){0}, &err)
                                      : weights_pack(&packer, &view, 1, 1, &screen.table, &err) &&
                                            screen_fill(&screen, &packer, &norm, &err);
    check_close(check, "a screen's type", view.depth, ok ? screen.table.dtype : -1.0, dtype, 0);
    return screen;
}

/* Gives the mean square of the estimates' errors, each in units of its stated deviation. */
static double check_logits(Check *check, size_t rows, size_t depth, size_t columns, DType dtype)
{
    const Kernels *kernels = check->kernels;
    Arena arena = {0};
    const float *weights;
    const MatrixView view = {NULL, DTYPE_F32, depth, columns, 1, depth, false};
    const Screen screen = make_screen(check, &arena, &weights, view, dtype);
    const float *x = check_floats(check, rows * depth, screen.is_coarse ? 0.2F : 2);
    float *spare = check_floats(check, depth, 1);
    int16_t *integers = check_memory(rows * depth * sizeof *integers);
    RowScale scales[ROWS];
    for (size_t r = 0; r < rows; r++)
        scales[r] = screen_round_row(&screen, kernels, x + r * depth, integers + r * depth, spare);
    float *estimates = check_floats(check, rows * columns, 1);
    kernels->estimate_logits(estimates, &screen, &(RoundedRows){integers, scales, rows}, 0,
                             packed_panels(&screen.bytes));

    int32_t *backwards = check_memory(columns * sizeof *backwards);
    for (size_t c = 0; c < columns; c++)
        backwards[c] = (int32_t)(columns - 1 - c);
    float *exact = check_floats(check, columns, 1);
    double squares = 0;
    for (size_t r = 0; r < rows; r++) {
        kernels->compute_logits(exact, &screen, x + r * depth, backwards, columns);
        const float deviation = screen_deviation(&screen, kernels, x + r * depth, spare);
        for (size_t c = 0; c < columns; c++) {
            double logit = screen.bias ? screen.bias[c] : 0;
            for (size_t k = 0; k < depth; k++)
                logit += (double)x[r * depth + k] * weights[c * depth + k];
            check_close(check, "compute_logits", depth, exact[c], logit, 1e-4);
            const double error = estimates[r * columns + c] - logit;
            const double unit = deviation * screen.steps[c] + 1e-5;
            check_close(check, "estimate_logits", depth, error / unit, 0, 6);
            squares += error * error / (unit * unit);
        }
    }
    check_close(check, "a screen's step", depth, screen.usual_step, 0, 0.05);
    arena_free(&arena);
    check_release();
    return squares / (double)(rows * columns);
}

static void check_row_scans(Check *check, size_t n)
{
    float *x = check_floats(check, n, 8);
    x[n / 2] = n > 1 ? -INFINITY : 0;
    int32_t *listed = check_memory((n - n / 3) * sizeof *listed);
    const size_t count = check->kernels->list_above(listed, x, n / 3, n, 4);
    size_t expected = 0;
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        if (i >= n / 3 && x[i] > 4)
            check_close(check, "list_above", n, listed[expected++], (double)i, 0);
        sum += exp((double)x[i]);
    }
    check_close(check, "list_above's count", n, (double)count, (double)expected, 0);
    check_close(check, "rough_log_sum_exp", n, check->kernels->rough_log_sum_exp(x, n) - log(sum),
                0, 0.06);
    check_release();
}

void check_screen(Check *check)
{
    static const DType dtypes[] = {DTYPE_F32, DTYPE_F16, DTYPE_BF16, DTYPE_I8};
    for (size_t n = 1; n <= LONGEST_ROW; n++) {
        check_row_scans(check, n);
        check_logits(check, 1 + n % ROWS, 8 * ((LONGEST_ROW + 8 - n) / 4), n, dtypes[n / 2 % 4]);
    }
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        check_close(check, "the estimates' variance", 128,
                    check_logits(check, ROWS, 128, 300, dtypes[i]), 1, 0.15);
}
