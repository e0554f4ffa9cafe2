#include <math.h>
#include <stdlib.h>

#include "engine/kernels/smoothing.h"
#include "tests/engine/kernels/checks.h"

/* Whole blocks, and then one for each bit of what is left. */
static size_t block_at(size_t n, size_t start)
{
    size_t size = 64;
    while (size > n - start)
        size /= 2;
    return size;
}

/* By the definition: entry (i, j) is -1 to the number of bits that i and j share. */
static void check_transform(Check *check, size_t n, int given)
{
    const float *x = check_floats(check, n, 4);
    const Smoothing first = {given > 0 ? check_floats(check, n, 2) : NULL,
                             given > 1 ? check_floats(check, n, 2) : NULL};
    float *out = check_floats(check, n, 1);
    float range[2] = {0, 0};
    check->kernels->hadamard(out, x, n, &first, range);

    float least = 0;
    float most = 0;
    for (size_t start = 0, size; start < n; start += size) {
        size = block_at(n, start);
        for (size_t i = 0; i < size; i++) {
            double sum = 0;
            for (size_t j = 0; j < size; j++) {
                const size_t k = start + j;
                const double value = (double)x[k] * (first.scales ? first.scales[k] : 1) +
                                     (first.shifts ? first.shifts[k] : 0);
                sum += __builtin_parityl(i & j) ? -value : value;
            }
            check_close(check, "hadamard", n, out[start + i], sum, 1e-4);
            least = fminf(least, out[start + i]);
            most = fmaxf(most, out[start + i]);
        }
    }
    check_close(check, "hadamard's least", n, range[0], least, 0);
    check_close(check, "hadamard's most", n, range[1], most, 0);
    check_release();
}

static void check_not_finite(Check *check, size_t n, float value)
{
    float *x = check_floats(check, n, 4);
    x[random_below(&check->random, n)] = value;
    float range[2] = {0, 0};
    check->kernels->hadamard(x, x, n, &(Smoothing){0}, range);
    check_close(check, "hadamard of what is not finite", n, range[0], NAN, 0);
    check_close(check, "hadamard of what is not finite", n, range[1], NAN, 0);
    check_release();
}

enum {
    ROWS = 12,
    COLUMNS = 5,
    LOUD_CHANNEL = 2
};

/* One channel lies near 300, where plain rounding of its weights alone would cost about 1. The
 * first two rows, which are NaN and enormous, must not spoil the others' scales. */
static float *hard_rows(Check *check, size_t depth)
{
    float *rows = check_floats(check, ROWS * depth, 1);
    for (size_t r = 0; r < ROWS; r++)
        rows[r * depth + LOUD_CHANNEL] += 300;
    rows[0] = NAN;
    rows[depth] = 1e6F;
    return rows;
}

static void check_matrix(Check *check, size_t depth)
{
    const Kernels *kernels = check->kernels;
    const float *weights = check_floats(check, COLUMNS * depth, 1);
    const float *rows = hard_rows(check, depth);
    float bias[COLUMNS] = {0};
    SmoothedMatrix matrix = {.parts = {{weights, DTYPE_F32, depth, COLUMNS, 1, depth, false}},
                             .part_count = 1,
                             .bias = bias};
    Arena arena = {0};
    const Packer packer = {.kernels = kernels, .arena = &arena, .int8 = true};
    Error err;
    if (!smoothed_reserve(&matrix, &packer, kernels->panel_width, &err) ||
        !smoothed_fill(&matrix, &packer, rows, ROWS, &err))
        abort();

    const Smoothing smoothing = {matrix.scales, matrix.shifts};
    const float *row = rows + (ROWS - 1) * depth;
    float *smoothed = check_floats(check, depth, 1);
    float *column = check_floats(check, depth, 1);
    kernels->hadamard(smoothed, row, depth, &smoothing, (float[2]){0});
    for (size_t c = 0; c < COLUMNS; c++) {
        double error = bias[c];
        packed_read_column(&matrix.packed, c, column);
        for (size_t k = 0; k < depth; k++)
            error += (double)smoothed[k] * column[k] - (double)row[k] * weights[c * depth + k];
        check_close(check, "a smoothed product", depth, error, 0, 0.15);

        smoothed_read_column(kernels, &matrix.packed, &smoothing, c, column);
        for (size_t k = 0; k < depth; k++)
            check_close(check, "a smoothed column", depth, column[k], weights[c * depth + k], 0.05);
    }
    arena_free(&arena);
    check_release();
}

void check_smoothing(Check *check)
{
    for (size_t n = 1; n <= 2 * HADAMARD_BLOCK + 4; n++) {
        check_transform(check, n, (int)(n % 3));
        check_not_finite(check, n, n % 2 ? NAN : -INFINITY);
        if (n % 4 == 0)
            check_matrix(check, n);
    }
}
