#include "engine/kernels/screen.h"

#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/kernels/smoothing.h"

enum {
    MOST_DEPTH = 16384, /* so that a row's integers stay much finer than the bytes */
    SAMPLED_COLUMNS = 512,
    ROW_LENGTH = 32000, /* of a row of integers, as a vector: no value or sum can overflow */
    WORD_NIBBLES = 8,
    NIBBLE_STEP = 16,
    MOST_COARSE = 119, /* a size that nibbles come within half a step of, whatever lies below */
    COARSE_BIAS = 128,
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
    if (depth > MOST_DEPTH || depth % WORD_NIBBLES != 0)
        return false;
    return packer->int8 ? depth * columns >= packer->kernels->least_screened_bytes
                        : columns >= packer->kernels->least_screened;
}

const float *table_columns(const Kernels *kernels, const Packed *table, size_t first, size_t count,
                           float *spare)
{
    const void *stored = packed_panel(table, first);
    if (table->dtype == DTYPE_F32)
        return stored;
    if (table->dtype != DTYPE_I8)
        kernels->convert(spare, DTYPE_F32, stored, table->dtype, count * table->depth);
    for (size_t i = 0; i < count && table->dtype == DTYPE_I8; i++)
        smoothed_read_column(kernels, table, &(Smoothing){0}, first + i, spare + i * table->depth);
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
    const float *sizes = norm->weight;
    const float row_floor =
        sizes ? 0x1p-60F + 0.05F * floats_dot(sizes, sizes, depth) / (float)depth : 1;

    Random signs = {0};
    for (size_t k = 0; k < depth; k++) {
        const float row_size = sizes ? sqrtf(sizes[k] * sizes[k] + row_floor) : 1;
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
    screen->steps[column] =
        fmaxf(-range[0], range[1]) / (screen->is_coarse ? MOST_COARSE : INT8_MAX);
    kernels->quantize(bytes, spare, depth,
                      &(Quantization){.dtype = DTYPE_I8, .scale = screen->steps[column]});
}

/* The first four values are the bytes of the word when it is shifted, and the rest as it is. */
static uint32_t to_nibbles(const int8_t values[WORD_NIBBLES], DType type)
{
    const uint32_t sign = type == DTYPE_I8 ? NIBBLE_STEP / 2 : 0;
    uint32_t word = 0;
    uint32_t nibble = 0;
#pragma GCC unroll 8
    for (int i = 0; i < WORD_NIBBLES; i++) {
        const uint32_t value = (uint32_t)(values[i / 2 + i % 2 * 4] + COARSE_BIAS);
        nibble = (value + NIBBLE_STEP / 2 - nibble) / NIBBLE_STEP ^ sign;
        word |= nibble << 4 * i;
    }
    return word;
}

static void store_column(const Filling *filling, size_t column, const int8_t *rounded)
{
    const Packed *bytes = &filling->screen->bytes;
    const size_t depth = filling->screen->table.depth;
    const size_t width = bytes->width;
    void *panel = packed_panel(bytes, column / width);
    if (filling->screen->is_coarse) {
        uint32_t *out = (uint32_t *)panel + column % width;
        for (size_t k = 0; k < depth; k += WORD_NIBBLES, out += width)
            *out = to_nibbles(rounded + k, filling->kernels->byte_type);
    } else {
        uint16_t *out = (uint16_t *)panel + column % width;
        for (size_t k = 0; k < depth; k += 2, out += width)
            memcpy(out, rounded + k, sizeof *out);
    }
}

static void fill_panels(void *context, size_t begin, size_t end, size_t thread)
{
    const Filling *filling = context;
    const Packed *bytes = &filling->screen->bytes;
    const size_t width = bytes->width;
    const size_t depth = filling->screen->table.depth;
    float *spare = filling->scratch + thread * 2 * depth;
    int8_t *rounded = (int8_t *)(spare + depth);
    for (size_t column = begin * width; column < size_min(end * width, bytes->columns); column++) {
        round_column(filling, column, rounded, spare);
        store_column(filling, column, rounded);
    }
}

static bool reserve(Screen *screen, const Packer *packer, Error *err)
{
    const size_t depth = screen->table.depth;
    const size_t columns = screen->table.columns;
    Packed *bytes = &screen->bytes;
    screen->is_coarse = screen->table.dtype == DTYPE_I8;
    *bytes = packed_describe(DTYPE_I8, screen->is_coarse ? depth / 2 : depth, columns,
                             packer->kernels->panel_width);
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

typedef struct {
    float length; /* NaN unless it is finite */
    float largest;
} RowSize;

static RowSize smooth_row(const Screen *screen, const Kernels *kernels, const float *x, float *out)
{
    const size_t depth = screen->table.depth;
    float range[2] = {0, 0x1p-100F};
    kernels->hadamard(out, x, depth, &(Smoothing){screen->row_scales, screen->row_shifts}, range);
    const float length = sqrtf(floats_dot(out, out, depth) + 0x1p-100F);
    return (RowSize){isfinite(length) ? length : NAN, fmaxf(-range[0], range[1])};
}

/* Rounding is uniform over one step. */
static float deviation_of(const Screen *screen, RowSize size)
{
    return size.length / sqrtf(12) * (screen->is_coarse ? NIBBLE_STEP : 1);
}

RowScale screen_round_row(const Screen *screen, const Kernels *kernels, const float *x,
                          int16_t *integers, float *spare)
{
    const size_t depth = screen->table.depth;
    const RowSize size = smooth_row(screen, kernels, x, spare);
    RowScale how = {.offset = floats_dot(x, screen->mean_column, depth)};
    if (!screen->is_coarse) {
        how.scale = size.length / ROW_LENGTH;
        for (size_t k = 0; k < depth; k++)
            integers[k] = (int16_t)lrintf(spare[k] / how.scale);
        return how;
    }
    how.scale = size.largest / INT8_MAX;
    int8_t *bytes = (int8_t *)integers;
    kernels->quantize(bytes, spare, depth, &(Quantization){.dtype = DTYPE_I8, .scale = how.scale});
    for (size_t k = 0; k < depth && kernels->byte_type == DTYPE_U8; k++)
        how.start -= COARSE_BIAS * bytes[k];
    /* Errors this large would raise the mean of the estimates' exponentials. */
    const float error = deviation_of(screen, size) * screen->usual_step;
    how.offset -= fminf(error, 1) * error / 2;
    return how;
}

float screen_deviation(const Screen *screen, const Kernels *kernels, const float *x, float *spare)
{
    return deviation_of(screen, smooth_row(screen, kernels, x, spare));
}
