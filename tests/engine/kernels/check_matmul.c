#include <math.h>
#include <stdlib.h>

#include "engine/kernels/pack_weights.h"
#include "engine/kernels/spills.h"
#include "engine/tensor/half.h"
#include "tests/engine/kernels/checks.h"

typedef struct {
    size_t rows;
    size_t depth;
    size_t columns;
} Sizes;

/* b is [depth, columns]. */
static void compare_product(Check *check, const Matmul *job, const float *b)
{
    const size_t depth = job->b.depth;
    const size_t columns = job->b.columns;
    check->kernels->matmul(job, 0, packed_panels(&job->b));
    for (size_t at = 0; at < job->rows * columns; at++) {
        const size_t row = at / columns;
        const size_t column = at % columns;
        double sum = job->bias ? job->bias[column] + job->residual[at] : 0;
        for (size_t k = 0; k < depth; k++)
            sum += (double)job->a[row * depth + k] * b[k * columns + column];
        if (job->activation == ACTIVATION_TANH)
            sum = tanh(sum);
        else if (job->activation != ACTIVATION_NONE)
            sum = fmin(fmax(sum, 0), job->activation == ACTIVATION_RELU6 ? 6 : INFINITY);
        check_close(check, "matmul", columns, job->out[at], sum, 1e-6 + 2e-7 * (double)depth);
    }

    /* The last row alone gives the same bits as among the others. */
    const size_t last = job->rows - 1;
    Matmul alone = *job;
    alone.rows = 1;
    alone.a += last * depth;
    alone.out = check_floats(check, columns, 1);
    alone.residual = job->bias ? job->residual + last * columns : NULL;
    check->kernels->matmul(&alone, 0, packed_panels(&job->b));
    for (size_t column = 0; column < columns; column++)
        check_close(check, "matmul of one row", columns, alone.out[column],
                    job->out[last * columns + column], 0);
}

static void multiply_by(Check *check, Sizes sizes, Packed packed, const float *b)
{
    static const Activation activations[] = {ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_RELU6,
                                             ACTIVATION_TANH};
    Matmul job = {.a = check_floats(check, sizes.rows * sizes.depth, 1),
                  .a_stride = sizes.depth,
                  .rows = sizes.rows,
                  .b = packed,
                  .out = check_floats(check, sizes.rows * sizes.columns, 1),
                  .out_stride = sizes.columns,
                  .activation = activations[random_below(&check->random, COUNT_OF(activations))]};
    if (random_below(&check->random, 2)) {
        job.bias = check_floats(check, sizes.columns, 1);
        job.residual = check_floats(check, sizes.rows * sizes.columns, 1);
    }
    compare_product(check, &job, b);
}

/* Weights whose values fit `dtype` must be stored in it, and read back unchanged. */
static void check_weights(Check *check, Sizes sizes, DType dtype)
{
    float *b = check_floats(check, sizes.depth * sizes.columns, 1);
    for (size_t i = 0; i < sizes.depth * sizes.columns && dtype != DTYPE_F32; i++)
        b[i] = dtype == DTYPE_BF16 ? bf16_to_float(bf16_from_float(b[i]))
                                   : f16_to_float(f16_from_float(b[i]) | 1);
    const MatrixView view = {b, DTYPE_F32, sizes.depth, sizes.columns, sizes.columns, 1, false};
    Arena arena = {0};
    const Packer packer = {.kernels = check->kernels, .arena = &arena};
    Packed packed;
    Error err;
    if (!weights_pack(&packer, &view, 1, check->kernels->panel_width, &packed, &err))
        abort();
    check_close(check, "the stored type", sizes.columns, packed.dtype, dtype, 0);

    float *column = check_floats(check, sizes.depth, 1);
    packed_read_column(&packed, sizes.columns - 1, column);
    for (size_t k = 0; k < sizes.depth; k++)
        check_close(check, "a column", sizes.columns, column[k], b[(k + 1) * sizes.columns - 1], 0);
    multiply_by(check, sizes, packed, b);
    arena_free(&arena);
    check_release();
}

static void check_packing(Check *check, Sizes sizes, bool by_columns, DType dtype)
{
    float *b = check_floats(check, sizes.depth * sizes.columns, 1);
    float *transposed = check_floats(check, sizes.depth * sizes.columns, 1);
    for (size_t i = 0; i < sizes.depth * sizes.columns; i++) {
        b[i] = dtype == DTYPE_F16 ? f16_to_float(f16_from_float(b[i])) : b[i];
        transposed[i % sizes.columns * sizes.depth + i / sizes.columns] = b[i];
    }
    Packed packed = packed_describe(dtype, sizes.depth, sizes.columns, check->kernels->panel_width);
    packed.data = check_memory(packed_bytes(&packed));
    if (by_columns)
        check->kernels->pack_columns(&packed, transposed, sizes.depth);
    else
        check->kernels->pack_rows(&packed, b, sizes.columns);
    multiply_by(check, sizes, packed, b);
    check_release();
}

/* Two matrices by one, which must give the bits that a packed multiplication does. */
static void check_small(Check *check, Sizes sizes)
{
    const size_t count = 2 * sizes.rows * sizes.columns;
    const float *b = check_floats(check, sizes.depth * sizes.columns, 1);
    Matmul job = {
        .a = check_floats(check, 2 * sizes.rows * sizes.depth, 1),
        .a_stride = sizes.depth,
        .rows = 2 * sizes.rows,
        .b = packed_describe(DTYPE_F32, sizes.depth, sizes.columns, check->kernels->panel_width),
        .out = check_floats(check, count, 1),
        .out_stride = sizes.columns};
    job.b.data = check_memory(packed_bytes(&job.b));
    check->kernels->pack_rows(&job.b, b, sizes.columns);
    compare_product(check, &job, b);
    float *out = check_floats(check, count, 1);
    check->kernels->multiply_small(&(SmallProducts){out, job.a, b, 2, sizes.rows * sizes.depth, 0,
                                                    sizes.rows, sizes.depth, sizes.columns});
    for (size_t i = 0; i < count; i++)
        check_close(check, "multiply_small", sizes.columns, out[i], job.out[i], 0);
    check_release();
}

static void compare_bytes(Check *check, Matmul *job, const int *a, const float *b)
{
    const size_t depth = job->b.depth;
    const size_t columns = job->b.columns;
    job->out = check_floats(check, job->rows * columns, 1);
    check->kernels->matmul(job, 0, packed_panels(&job->b));
    for (size_t at = 0; at < job->rows * columns; at++) {
        const size_t row = at / columns;
        double sum = 0;
        for (size_t k = 0; k < depth; k++)
            sum += (a[row * depth + k] - (double)job->a_scales[row].zero) *
                   b[k * columns + at % columns];
        check_close(check, "matmul of bytes", columns, job->out[at], (float)(sum / 4), 0);
    }
}

/* Whole weights that reach 127 are kept exactly, so the product must be exact too. `extreme` makes
 * every value as large as it can be, which a saturating multiply-add would get wrong. */
static void check_bytes(Check *check, Sizes sizes, bool extreme)
{
    float *b = check_floats(check, sizes.depth * sizes.columns, 127);
    for (size_t i = 0; i < sizes.depth * sizes.columns; i++)
        b[i] = extreme || i < sizes.columns ? copysignf(127, b[i]) : rintf(b[i]);
    const MatrixView view = {b, DTYPE_F32, sizes.depth, sizes.columns, sizes.columns, 1, false};
    Arena arena = {0};
    const Packer packer = {.kernels = check->kernels, .arena = &arena, .int8 = true};
    Matmul job = {.a_stride = sizes.depth / 4, .rows = sizes.rows, .out_stride = sizes.columns};
    Error err;
    if (!weights_reserve_bytes(&packer, &view, 1, check->kernels->panel_width, &job.b, &err) ||
        !weights_fill_bytes(&packer, &view, 1, NULL, &job.b, &err))
        abort();

    const int least = check->kernels->byte_type == DTYPE_I8 ? -128 : 0;
    int *a = check_memory(sizes.rows * sizes.depth * sizeof *a);
    uint8_t *bytes = check_memory(sizes.rows * sizes.depth);
    Quantization *scales = check_memory(sizes.rows * sizeof *scales);
    for (size_t i = 0; i < sizes.rows * sizes.depth; i++) {
        a[i] = least + (int)(extreme ? 255 * random_below(&check->random, 2)
                                     : random_below(&check->random, 256));
        bytes[i] = (uint8_t)a[i];
        scales[i / sizes.depth] = (Quantization){.scale = 0.25F, .zero = (float)a[i]};
    }
    job.a_bytes = (const uint32_t *)bytes;
    job.a_scales = scales;
    compare_bytes(check, &job, a, b);
    if (check->kernels->likes_bundles) {
        if (!packed_spill(&job.b, &arena, &err))
            abort();
        compare_bytes(check, &job, a, b);
    }
    arena_free(&arena);
    check_release();
}

void check_matmul(Check *check)
{
    static const DType dtypes[] = {DTYPE_F32, DTYPE_BF16, DTYPE_F16};
    for (size_t columns = 1; columns <= LONGEST_ROW; columns++) {
        for (size_t rows = 1; rows <= check->kernels->tile_rows + 2; rows++) {
            for (size_t i = 0; i < COUNT_OF(dtypes); i++)
                check_weights(check, (Sizes){rows, 6, columns}, dtypes[i]);
            check_bytes(check, (Sizes){rows, 12, columns}, rows % 2);
            check_small(check, (Sizes){rows, 3, columns});
        }
        for (int by_columns = 0; by_columns < 2; by_columns++) {
            const Sizes sizes = {3, LONGEST_ROW - columns, columns};
            check_packing(check, sizes, by_columns, DTYPE_F32);
            check_packing(check, sizes, by_columns, DTYPE_F16);
        }
    }
    /* Deep enough to be summed in several blocks, of either size. */
    for (size_t rows = 9; rows < 30; rows += 16) {
        for (size_t i = 0; i < COUNT_OF(dtypes); i++)
            check_weights(check, (Sizes){rows, 1100, 131}, dtypes[i]);
        check_bytes(check, (Sizes){rows, 2100, 131}, false);
    }
}
