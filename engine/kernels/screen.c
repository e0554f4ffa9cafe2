#include "engine/kernels/screen.h"

#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/random.h"

enum {
    MOST_DEPTH = 16384, /* so that a row's integers stay much finer than the bytes */
    SAMPLED_COLUMNS = 512,
    ROW_LENGTH = 32000, /* of a row of integers, as a vector: no value or sum can overflow */
};

typedef struct {
    Screen *screen;
    const Kernels *kernels;
    Smoothing smoothing;  /* of a column */
    const float *centres; /* of the rows; may be NULL */
    float *scratch;       /* two columns for each thread */
} Filling;

bool screen_pays(const Packer *packer, size_t depth, size_t columns)
{
    return !packer->int8 && columns >= packer->kernels->least_screened && depth <= MOST_DEPTH &&
           depth % 2 == 0;
}

const float *table_columns(const Kernels *kernels, const Packed *table, size_t first, size_t count,
                           float *spare)
{
    const void *stored = packed_panel(table, first);
    if (table->dtype == DTYPE_F32)
        return stored;
    kernels->convert(spare, DTYPE_F32, stored, table->dtype, count * table->depth);
    return spare;
}

/* Finds the mean column, and each channel's variance about it. Both start as zeros. */
static void measure_columns(const Screen *screen, const Kernels *kernels, float *variances,
                            float *spare)
{
    const Packed *table = &screen->table;
    float *mean = screen->mean_column;
    for (size_t i = 0; i < SAMPLED_COLUMNS; i++) {
        const float *column =
            table_columns(kernels, table, i * table->columns / SAMPLED_COLUMNS, 1, spare);
        for (size_t k = 0; k < table->depth; k++) {
            const float before = column[k] - mean[k];
            mean[k] += before / (float)(i + 1);
            variances[k] += before * (column[k] - mean[k]) / SAMPLED_COLUMNS;
        }
    }
}

/* A norm's weight and bias stand for the sizes and centres of the rows, so none need be seen. */
static void choose_scales(const Screen *screen, const Norm *norm, const float *variances,
                          float *column_scales, float *column_shifts)
{
    const size_t depth = screen->table.depth;
    float column_floor = 0x1p-60F;
    for (size_t k = 0; k < depth; k++)
        column_floor += 0.01F * variances[k] / (float)depth;
    const float row_floor =
        0x1p-60F + 0.05F * floats_dot(norm->weight, norm->weight, depth) / (float)depth;

    Random signs = {0};
    for (size_t k = 0; k < depth; k++) {
        const float row_size = sqrtf(norm->weight[k] * norm->weight[k] + row_floor);
        const float balance = sqrtf(row_size / sqrtf(variances[k] + column_floor));
        const float factor =
            (random_next(&signs) & 1 ? 1.0F : -1.0F) / sqrtf((float)hadamard_block_size(depth, k));
        column_scales[k] = factor * balance;
        column_shifts[k] = -screen->mean_column[k] * column_scales[k];
        screen->row_scales[k] = factor / balance;
        screen->row_shifts[k] = norm->bias ? -norm->bias[k] * screen->row_scales[k] : 0;
    }
}

static void round_column(const Filling *filling, size_t column, void *bytes, float *spare)
{
    const Screen *screen = filling->screen;
    const Kernels *kernels = filling->kernels;
    const size_t depth = screen->table.depth;
    const float *values = table_columns(kernels, &screen->table, column, 1, spare);
    screen->shifts[column] = screen->bias ? screen->bias[column] : 0;
    if (filling->centres)
        screen->shifts[column] += floats_dot(filling->centres, values, depth) -
                                  floats_dot(filling->centres, screen->mean_column, depth);

    float range[2] = {0, 0x1p-100F};
    kernels->hadamard(spare, values, depth, &filling->smoothing, range);
    screen->steps[column] = fmaxf(-range[0], range[1]) / INT8_MAX;
    kernels->quantize(bytes, spare, depth,
                      &(Quantization){.dtype = DTYPE_I8, .scale = screen->steps[column]});
}

static void fill_panels(void *context, size_t begin, size_t end, size_t thread)
{
    const Filling *filling = context;
    const Packed *bytes = &filling->screen->bytes;
    const size_t width = bytes->width;
    const size_t pairs = bytes->depth / 2;
    float *spare = filling->scratch + thread * 2 * bytes->depth;
    uint16_t *rounded = (uint16_t *)(spare + bytes->depth);
    for (size_t column = begin * width; column < size_min(end * width, bytes->columns); column++) {
        round_column(filling, column, rounded, spare);
        uint16_t *out = (uint16_t *)packed_panel(bytes, column / width) + column % width;
        for (size_t pair = 0; pair < pairs; pair++)
            out[pair * width] = rounded[pair];
    }
}

static bool reserve(Screen *screen, const Packer *packer, Error *err)
{
    const size_t depth = screen->table.depth;
    const size_t columns = screen->table.columns;
    Packed *bytes = &screen->bytes;
    *bytes = packed_describe(DTYPE_I8, depth, columns, packer->kernels->panel_width);
    bytes->data = arena_alloc_aligned(packer->arena, packed_bytes(bytes), err);
    float *floats = arena_alloc(packer->arena, 2 * columns + 3 * depth, sizeof *floats, err);
    if (!bytes->data || !floats)
        return false;
    memset(packed_panel(bytes, packed_panels(bytes) - 1), 0, bytes->panel_bytes);
    screen->steps = floats;
    screen->shifts = screen->steps + columns;
    screen->mean_column = screen->shifts + columns;
    screen->row_scales = screen->mean_column + depth;
    screen->row_shifts = screen->row_scales + depth;
    return true;
}

bool screen_fill(Screen *screen, const Packer *packer, const Norm *norm, Error *err)
{
    if (!reserve(screen, packer, err))
        return false;
    const size_t depth = screen->table.depth;
    const size_t columns = screen->table.columns;
    float *variances = mem_alloc((3 + 2 * team_size(packer->team)) * depth, sizeof *variances, err);
    if (!variances)
        return false;
    float *scales = variances + depth;
    float *shifts = scales + depth;
    Filling filling = {.screen = screen,
                       .kernels = packer->kernels,
                       .smoothing = {scales, shifts},
                       .centres = norm->bias,
                       .scratch = shifts + depth};
    measure_columns(screen, packer->kernels, variances, scales);
    choose_scales(screen, norm, variances, scales, shifts);
    team_run(packer->team, fill_panels, &filling, packed_panels(&screen->bytes), 16);
    free(variances);

    float range[2] = {0, 0};
    packer->kernels->widen_range(range, screen->steps, columns);
    screen->largest_step = range[1];
    screen->usual_step = sqrtf(floats_dot(screen->steps, screen->steps, columns) / (float)columns);
    return true;
}

/* Gives the smoothed row's length, which is NaN unless that is finite. */
static float smooth_row(const Screen *screen, const Kernels *kernels, const float *x, float *out)
{
    const size_t depth = screen->table.depth;
    kernels->hadamard(out, x, depth, &(Smoothing){screen->row_scales, screen->row_shifts},
                      (float[2]){0});
    const float length = sqrtf(floats_dot(out, out, depth) + 0x1p-100F);
    return isfinite(length) ? length : NAN;
}

RowScale screen_round_row(const Screen *screen, const Kernels *kernels, const float *x,
                          int16_t *integers, float *spare)
{
    const size_t depth = screen->table.depth;
    const float scale = smooth_row(screen, kernels, x, spare) / ROW_LENGTH;
    for (size_t k = 0; k < depth; k++)
        integers[k] = (int16_t)lrintf(spare[k] / scale);
    return (RowScale){scale, floats_dot(x, screen->mean_column, depth)};
}

float screen_deviation(const Screen *screen, const Kernels *kernels, const float *x, float *spare)
{
    /* Rounding is uniform over one step. */
    return smooth_row(screen, kernels, x, spare) / sqrtf(12);
}
