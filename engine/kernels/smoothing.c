#include "engine/kernels/smoothing.h"

#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/random.h"

enum {
    SAMPLED_RUNS = 16, /* of a part's columns, from which its channels' sizes are judged */
    RUN_COLUMNS = 16,
};

/* A channel that the sample hardly used may be used later, and a tied embedding is read back
 * through the scales. So each channel's size is taken to include this much of the mean size. */
static const float ROW_FLOOR = 0.3F;
static const float WEIGHT_FLOOR = 0.1F;

/* What is known of each channel. */
typedef struct {
    size_t depth;
    float *centres;
    float *row_sizes; /* about the centres */
    float *weight_sizes;
    float *spare;
} Channels;

/* Rows are rounded each to its own scale, so one of enormous values, as a text's first often is,
 * counts for no more than a usual one. One that is not finite counts for nothing. The shares sum to
 * 1, or are all 0. */
static void share_out(float *shares, const float *rows, size_t count, size_t depth)
{
    double logs = 0;
    size_t usable = 0;
    for (size_t r = 0; r < count; r++) {
        shares[r] = floats_dot(rows + r * depth, rows + r * depth, depth);
        if (isnormal(shares[r])) {
            logs += logf(shares[r]);
            usable++;
        }
    }
    const float usual = (float)exp(logs / (double)size_max(usable, 1));
    float total = 0;
    for (size_t r = 0; r < count; r++) {
        shares[r] = isnormal(shares[r]) ? fminf(1, usual / shares[r]) : 0;
        total += shares[r];
    }
    for (size_t r = 0; r < count && total > 0; r++)
        shares[r] /= total;
}

static void add_squares(float *sums, const float *x, const float *centres, size_t n, float share)
{
#pragma omp simd
    for (size_t k = 0; k < n; k++)
        sums[k] += share * (x[k] - centres[k]) * (x[k] - centres[k]);
}

static void measure_rows(const Channels *channels, const float *rows, const float *shares,
                         size_t count)
{
    const size_t depth = channels->depth;
    for (size_t r = 0; r < count; r++) {
        if (shares[r] == 0)
            continue;
#pragma omp simd
        for (size_t k = 0; k < depth; k++)
            channels->centres[k] += shares[r] * rows[r * depth + k];
    }
    for (size_t r = 0; r < count; r++) {
        if (shares[r] > 0)
            add_squares(channels->row_sizes, rows + r * depth, channels->centres, depth, shares[r]);
    }
}

/* While the centres are still 0. */
static void measure_weights(const Channels *channels, const MatrixView *part)
{
    const size_t step = size_max(part->columns / SAMPLED_RUNS, RUN_COLUMNS);
    for (size_t first = 0; first < part->columns; first += step) {
        for (size_t c = first; c < size_min(first + RUN_COLUMNS, part->columns); c++) {
            view_read_column(part, c, channels->spare);
            add_squares(channels->weight_sizes, channels->spare, channels->centres, channels->depth,
                        (float)step);
        }
        if (part->columns * part->depth > SLAB_BYTES)
            view_evict(part);
    }
}

/* Turns sums of squares into sizes near 1. They are all 1 where nothing was measured. */
static void to_relative_sizes(float *sizes, size_t depth, float least)
{
    float mean = 0;
    for (size_t k = 0; k < depth; k++) {
        sizes[k] = sqrtf(sizes[k]);
        mean += sizes[k] / (float)depth;
    }
    for (size_t k = 0; k < depth; k++)
        sizes[k] = isnormal(mean) ? hypotf(sizes[k] / mean, least) : 1;
}

/* Each side also takes the factor that keeps the transform's lengths. Random signs stop it from
 * gathering channels that move together into one. */
static void choose_scales(const SmoothedMatrix *matrix, const Channels *channels,
                          float *weight_scales)
{
    Random signs = {0};
    for (size_t k = 0; k < channels->depth; k++) {
        const float balance = sqrtf(channels->row_sizes[k] / channels->weight_sizes[k]);
        const float factor = (random_next(&signs) & 1 ? 1.0F : -1.0F) /
                             sqrtf((float)hadamard_block_size(channels->depth, k));
        weight_scales[k] = factor * balance;
        matrix->scales[k] = factor / balance;
        matrix->shifts[k] = -channels->centres[k] * matrix->scales[k];
    }
}

bool smoothed_reserve(SmoothedMatrix *matrix, const Packer *packer, size_t width, Error *err)
{
    const size_t depth = matrix->parts[0].depth;
    matrix->scales = arena_alloc_aligned(packer->arena, 2 * depth * sizeof(float), err);
    if (!matrix->scales)
        return false;
    matrix->shifts = matrix->scales + depth;
    if (!weights_reserve_bytes(packer, matrix->parts, matrix->part_count, width, &matrix->packed,
                               err))
        return false;
    matrix->packed.in_bundles = packer->kernels->likes_bundles && width > 1 && depth % BUNDLE == 0;
    return true;
}

bool smoothed_fill(const SmoothedMatrix *matrix, const Packer *packer, const float *rows,
                   size_t count, Error *err)
{
    const size_t depth = matrix->packed.depth;
    float *memory = mem_alloc(4 * depth + count, sizeof *memory, err);
    if (!memory)
        return false;
    const Channels channels = {depth, memory, memory + depth, memory + 2 * depth,
                               memory + 3 * depth};
    float *shares = memory + 4 * depth;

    for (size_t i = 0; i < matrix->part_count; i++)
        measure_weights(&channels, &matrix->parts[i]);
    share_out(shares, rows, count, depth);
    measure_rows(&channels, rows, shares, count);
    to_relative_sizes(channels.weight_sizes, depth, WEIGHT_FLOOR);
    to_relative_sizes(channels.row_sizes, depth, ROW_FLOOR);
    choose_scales(matrix, &channels, channels.spare);

    const ColumnChange change = {
        .smoothing.scales = channels.spare, .centres = channels.centres, .bias = matrix->bias};
    const bool ok = weights_fill_bytes(packer, matrix->parts, matrix->part_count, &change,
                                       &matrix->packed, err);
    free(memory);
    return ok;
}

Quantization smoothed_round_row(const Kernels *kernels, const Packed *matrix,
                                const Smoothing *smoothing, void *out, const float *x, float *spare)
{
    const size_t n = matrix->depth;
    float range[2] = {0, 0x1p-100F};
    kernels->hadamard(spare, x, n, smoothing, range);
    Quantization how = {.dtype = kernels->byte_type, .scale = (range[1] - range[0]) / 255};
    if (!isfinite(how.scale)) {
        memset(out, 0, packed_row_words(matrix) * sizeof(uint32_t));
        how.scale = NAN;
    } else if (matrix->in_bundles) {
        how.scale = kernels->round_bundles(out, spare, n);
    } else {
        /* The range, with 0 exactly in it, is spread over the bytes. */
        how.zero = (how.dtype == DTYPE_I8 ? INT8_MIN : 0) + rintf(-range[0] / how.scale);
        kernels->quantize(out, spare, n, &how);
    }
    return how;
}

void smoothed_read_column(const Kernels *kernels, const Packed *matrix, const Smoothing *smoothing,
                          size_t column, float *out)
{
    if (matrix->dtype == DTYPE_I8 && matrix->width == 1)
        kernels->dequantize(out, packed_panel(matrix, column), matrix->depth,
                            &(Quantization){.dtype = DTYPE_I8, .scale = matrix->scales[column]});
    else
        packed_read_column(matrix, column, out);
    if (!smoothing->scales)
        return;
    kernels->hadamard(out, out, matrix->depth, &(Smoothing){0}, (float[2]){0});
    kernels->affine(out, out, matrix->depth, smoothing->scales, NULL);
}
