#include <math.h>
#include <stdlib.h>

#include "engine/kernels/pack_weights.h"
#include "tests/engine/kernels/checks.h"

typedef enum {
    LINE_RANDOM,
    LINE_FLAT,   /* every half is as long as it may be, so the whole sum is the largest */
    LINE_PAIRED, /* all of a half's length is in two neighbours */
    LINE_UNEVEN, /* bundles differ in size by a hundred times */
    LINE_KINDS
} LineKind;

static float *make_lines(Check *check, size_t count, size_t depth)
{
    float *lines = check_floats(check, count * depth, 1);
    for (size_t i = 0; i < count * depth; i++) {
        const size_t k = i % depth;
        const LineKind kind = i / depth % LINE_KINDS;
        const float sign = i / depth / LINE_KINDS % 2 ? -1 : 1;
        if (kind == LINE_FLAT)
            lines[i] = sign;
        else if (kind == LINE_PAIRED)
            lines[i] = k % BUNDLE < 4 ? sign : 0;
        else if (kind == LINE_UNEVEN && k / BUNDLE % 2)
            lines[i] /= 100;
    }
    return lines;
}

static double value_at(const Bundle *row, size_t k)
{
    const Bundle *bundle = &row[k / BUNDLE];
    const size_t pair = k % 4 / 2;
    return (double)bundle->values[k % BUNDLE] * bundle->scales[pair];
}

/* No value moves by more than a seventieth of the largest in its own bundle. */
static float check_rounding(Check *check, Bundle *row, const float *x, size_t depth)
{
    const float scale = check->kernels->round_bundles(row, x, depth);
    for (size_t first = 0; first < depth; first += BUNDLE) {
        float largest = 0;
        for (size_t k = first; k < first + BUNDLE; k++)
            largest = fmaxf(largest, fabsf(x[k]));
        for (size_t k = first; k < first + BUNDLE; k++)
            check_close(check, "round_bundles", depth, value_at(row, k) * scale - x[k], 0,
                        0.014 * largest + 0.5 * scale);
    }
    return scale;
}

/* The rows are the columns too, so some pairs are parallel, which is what would overflow. */
static void check_product(Check *check, size_t rows, size_t depth, size_t columns)
{
    const Kernels *kernels = check->kernels;
    const float *lines = make_lines(check, size_max(rows, columns), depth);
    Bundle *bundles = check_memory(rows * depth / BUNDLE * sizeof *bundles);
    Quantization *scales = check_memory(rows * sizeof *scales);
    for (size_t r = 0; r < rows; r++)
        scales[r] = (Quantization){
            .scale = check_rounding(check, bundles + r * depth / BUNDLE, lines + r * depth, depth)};
    if (!kernels->likes_bundles)
        return;

    const MatrixView view = {lines, DTYPE_F32, depth, columns, 1, depth, false};
    Arena arena = {0};
    const Packer packer = {.kernels = kernels, .arena = &arena, .int8 = true};
    Matmul job = {.a_bytes = (const uint32_t *)bundles,
                  .a_scales = scales,
                  .rows = rows,
                  .out = check_floats(check, rows * columns, 1),
                  .out_stride = columns};
    Error err;
    if (!weights_reserve_bytes(&packer, &view, 1, kernels->panel_width, &job.b, &err))
        abort();
    job.b.in_bundles = true;
    job.a_stride = packed_row_words(&job.b);
    if (!weights_fill_bytes(&packer, &view, 1, NULL, &job.b, &err))
        abort();
    kernels->matmul(&job, 0, packed_panels(&job.b));

    float *column = check_floats(check, depth, 1);
    for (size_t c = 0; c < columns; c++) {
        packed_read_column(&job.b, c, column);
        for (size_t k = 0; k < depth; k++)
            check_close(check, "a column in bundles", depth, column[k], lines[c * depth + k], 0.01);
        for (size_t r = 0; r < rows; r++) {
            double sum = 0;
            for (size_t k = 0; k < depth; k++)
                sum += value_at(bundles + r * depth / BUNDLE, k) * column[k];
            sum *= scales[r].scale;
            check_close(check, "matmul of bundles", columns, job.out[r * columns + c], sum,
                        1e-5 + 3e-7 * fabs(sum));
        }
    }
    arena_free(&arena);
}

void check_bundles(Check *check)
{
    for (size_t columns = 1; columns <= LONGEST_ROW; columns += 3) {
        for (size_t rows = 1; rows <= check->kernels->tile_rows + 2; rows++) {
            check_product(check, rows, BUNDLE * (1 + rows % 2), columns);
            check_release();
        }
    }
    /* Deep enough to be summed in several blocks, of either size. */
    for (size_t rows = 9; rows < 30; rows += 16) {
        check_product(check, rows, 67 * BUNDLE, 19);
        check_release();
    }
}
