#include "engine/kernels/pack_weights.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/tensor/half.h"

enum {
    WIDEST_PANEL = 64,       /* a multiple of every panel width */
    MOST_BYTE_DEPTH = 65536, /* at which a sum of products still fits 32 bits */
};

/* The columns of `parts`, side by side, from `first_panel` on. */
typedef struct {
    const Packer *packer;
    const MatrixView *parts;
    size_t part_count;
    size_t first_panel;
    const Packed *out;
    const ColumnChange *change; /* for I8, or NULL */
    float *scratch; /* for each thread: a row for each column of a panel, and two more */
    size_t row_stride;
    atomic_bool inexact; /* the output's type has proved too narrow */
} PackJob;

void floats_widen(float *out, const void *data, DType dtype, size_t stride, size_t count)
{
    const char *bytes = data;
    if (dtype == DTYPE_F32 && stride == 1) {
        memcpy(out, data, count * sizeof *out);
    } else if (dtype == DTYPE_F32) {
        for (size_t i = 0; i < count; i++)
            memcpy(&out[i], bytes + i * stride * sizeof *out, sizeof *out);
    } else {
        for (size_t i = 0; i < count; i++) {
            uint16_t half;
            memcpy(&half, bytes + i * stride * sizeof half, sizeof half);
            out[i] = dtype == DTYPE_BF16 ? bf16_to_float(half) : f16_to_float(half);
        }
    }
}

static const void *view_at(const MatrixView *view, size_t k, size_t column)
{
    const size_t index = k * view->depth_stride + column * view->column_stride;
    return (const char *)view->data + index * dtype_size(view->dtype);
}

void view_read_column(const MatrixView *view, size_t column, float *out)
{
    floats_widen(out, view_at(view, 0, column), view->dtype, view->depth_stride, view->depth);
}

/* A column's values, where they lie or else copied to `spare`. Those past the last are zero. */
static const float *read_column(const PackJob *job, size_t column, float *spare)
{
    const size_t depth = job->out->depth;
    if (column >= job->out->columns)
        return memset(spare, 0, depth * sizeof *spare);
    const MatrixView *part = job->parts;
    for (; column >= part->columns; part++)
        column -= part->columns;
    const void *start = view_at(part, 0, column);
    const bool is_plain =
        part->depth_stride == 1 && (uintptr_t)start % dtype_size(part->dtype) == 0;
    if (is_plain && part->dtype == DTYPE_F32)
        return start;
    if (!is_plain || !job->packer->kernels->convert(spare, DTYPE_F32, start, part->dtype, depth))
        view_read_column(part, column, spare);
    return spare;
}

float floats_dot(const float *a, const float *b, size_t n)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Takes a column's largest size to 127, or as near as bundles allow. */
static void round_to_bytes(const PackJob *job, size_t column, const float *values, int8_t *bytes,
                           float *spare)
{
    const Kernels *kernels = job->packer->kernels;
    const Packed *out = job->out;
    const size_t depth = out->depth;
    float range[2] = {0, 0x1p-100F};
    const ColumnChange *change = job->change;
    if (change) {
        if (change->bias && column < out->columns)
            change->bias[column] += floats_dot(values, change->centres, depth);
        kernels->hadamard(spare, values, depth, &change->smoothing, range);
        values = spare;
    } else {
        kernels->widen_range(range, values, depth);
    }
    Quantization how = {.dtype = DTYPE_I8, .scale = fmaxf(-range[0], range[1]) / 127};
    if (out->in_bundles && !isnan(how.scale))
        how.scale =
            fmaxf(how.scale, kernels->longest_half_bundle(values, depth) / BUNDLE_WEIGHT_LENGTH);
    kernels->quantize(bytes, values, depth, &how);

    /* Only NaN becomes -128, and it must reach the output. */
    out->scales[column] = memchr(bytes, INT8_MIN, depth) ? NAN : how.scale;

    if (out->in_bundles) {
        SIMD_FOR (size_t k = 0; k < depth; k++)
            ((uint8_t *)bytes)[k] ^= BUNDLE_BIAS;
        return;
    }
    int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t k = 0; k < depth; k++)
        sum += bytes[k];
    out->sums[column] = sum;
}

/* Fills `row` with the 32-bit words that a column takes in its panel. For F16 those are still
 * floats. Returns whether the type holds the column exactly, or is one that may round. */
static bool stage_column(const PackJob *job, size_t column, float *row, float *spare)
{
    const Kernels *kernels = job->packer->kernels;
    const DType dtype = job->out->dtype;
    const size_t depth = job->out->depth;
    const float *values = read_column(job, column, spare);
    if (dtype == DTYPE_I8) {
        round_to_bytes(job, column, values, (int8_t *)row, spare);
        return true;
    }
    if (dtype == DTYPE_F32) {
        memcpy(row, values, depth * sizeof *row);
        return true;
    }
    float *other = spare + job->row_stride;
    float *halves = dtype == DTYPE_BF16 ? row : other;
    float *widened = dtype == DTYPE_BF16 ? other : row;
    kernels->convert(halves, dtype, values, DTYPE_F32, depth);
    kernels->convert(widened, DTYPE_F32, halves, dtype, depth);
    return memcmp((const void *)widened, (const void *)values, depth * sizeof *values) == 0;
}

/* Transposes the staged rows into a panel. */
static void store_panel(const PackJob *job, const float *rows, void *panel)
{
    const Kernels *kernels = job->packer->kernels;
    const Packed *out = job->out;
    const DType word = out->dtype == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32;
    Packed words =
        packed_describe(word, out->depth / packed_group(out->dtype), out->width, out->width);
    words.data = panel;
    if (out->width > 1)
        kernels->pack_columns(&words, rows, job->row_stride);
    else if (word == DTYPE_F16)
        kernels->convert(panel, DTYPE_F16, rows, DTYPE_F32, words.depth);
    else
        memcpy(panel, rows, words.panel_bytes);
}

/* While the output has no data, this only tries its type. */
static void pack_panels(void *context, size_t begin, size_t end, size_t thread)
{
    PackJob *job = context;
    const Packed *out = job->out;
    float *rows = job->scratch + thread * (out->width + 2) * job->row_stride;
    float *spare = rows + out->width * job->row_stride;
    for (size_t panel = job->first_panel + begin; panel < job->first_panel + end; panel++) {
        const size_t first = panel * out->width;
        for (size_t c = 0; c < out->width; c++) {
            if (!stage_column(job, first + c, rows + c * job->row_stride, spare)) {
                atomic_store(&job->inexact, true);
                return;
            }
        }
        if (out->data)
            store_panel(job, rows, packed_panel(out, panel));
    }
}

void view_evict(const MatrixView *view)
{
    if (!view->mapped || view->depth == 0 || view->columns == 0)
        return;
    const char *last = view_at(view, view->depth - 1, view->columns - 1);
    file_evict(view->data, (size_t)(last - (const char *)view->data));
}

static void pack_slabs(PackJob *job)
{
    const Packed *out = job->out;
    const size_t panels = packed_panels(out);
    const size_t slab = divide_up(SLAB_BYTES, size_max(out->depth * out->width * sizeof(float), 1));
    for (; job->first_panel < panels && !atomic_load(&job->inexact); job->first_panel += slab) {
        team_run(job->packer->team, pack_panels, job, size_min(slab, panels - job->first_panel),
                 WIDEST_PANEL / out->width);
        for (size_t i = 0; i < job->part_count; i++)
            view_evict(&job->parts[i]);
    }
}

/* Packs as one type, unless that proves inexact. The first columns nearly always tell, so they are
 * tried before any memory is taken. */
static bool pack_as(PackJob *job, Packed *out, DType dtype, Error *err)
{
    *out = packed_describe(dtype, out->depth, out->columns, out->width);
    job->first_panel = 0;
    job->inexact = out->depth % packed_group(dtype) != 0;
    if (!job->inexact && (dtype == DTYPE_BF16 || dtype == DTYPE_F16))
        pack_panels(job, 0, WIDEST_PANEL / out->width, 0);
    if (job->inexact)
        return true;

    out->data = arena_alloc_aligned(job->packer->arena, packed_bytes(out), err);
    if (out->data)
        pack_slabs(job);
    return out->data != NULL;
}

static Packed describe_parts(DType dtype, const MatrixView *parts, size_t part_count, size_t width)
{
    size_t columns = 0;
    for (size_t i = 0; i < part_count; i++)
        columns += parts[i].columns;
    return packed_describe(dtype, parts[0].depth, columns, width);
}

size_t weights_scratch_bytes(size_t depth, size_t width)
{
    return (width + 2) * padded_stride(depth) * sizeof(float);
}

/* The caller frees its scratch memory, which is NULL on failure. */
static PackJob begin_job(const Packer *packer, const MatrixView *parts, size_t part_count,
                         const Packed *out, Error *err)
{
    const size_t bytes = team_size(packer->team) * weights_scratch_bytes(out->depth, out->width);
    return (PackJob){.packer = packer,
                     .parts = parts,
                     .part_count = part_count,
                     .out = out,
                     .scratch = mem_alloc_aligned(bytes, err),
                     .row_stride = padded_stride(out->depth)};
}

bool weights_pack(const Packer *packer, const MatrixView *parts, size_t part_count, size_t width,
                  Packed *out, Error *err)
{
    *out = describe_parts(DTYPE_F32, parts, part_count, width);
    PackJob job = begin_job(packer, parts, part_count, out, err);
    job.inexact = true;

    static const DType narrowest_first[] = {DTYPE_BF16, DTYPE_F16, DTYPE_F32};
    bool ok = job.scratch != NULL;
    for (size_t i = 0; ok && job.inexact && i < COUNT_OF(narrowest_first); i++)
        ok = pack_as(&job, out, narrowest_first[i], err);
    free(job.scratch);
    return ok;
}

bool weights_can_round(const Packer *packer, size_t depth)
{
    return packer->int8 && depth <= MOST_BYTE_DEPTH && depth % packed_group(DTYPE_I8) == 0;
}

bool weights_reserve_bytes(const Packer *packer, const MatrixView *parts, size_t part_count,
                           size_t width, Packed *out, Error *err)
{
    *out = describe_parts(DTYPE_I8, parts, part_count, width);
    const size_t columns = round_up(out->columns, width);
    out->scales = arena_alloc(packer->arena, columns, sizeof *out->scales, err);
    out->sums = arena_alloc(packer->arena, columns, sizeof *out->sums, err);
    out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
    return out->scales && out->sums && out->data;
}

bool weights_fill_bytes(const Packer *packer, const MatrixView *parts, size_t part_count,
                        const ColumnChange *change, const Packed *out, Error *err)
{
    PackJob job = begin_job(packer, parts, part_count, out, err);
    if (!job.scratch)
        return false;
    job.change = change;
    pack_slabs(&job);
    free(job.scratch);
    return true;
}

void weights_fill_bytes_here(const Kernels *kernels, const MatrixView *view,
                             const ColumnChange *change, const Packed *out, float *scratch)
{
    PackJob job = {.packer = &(Packer){.kernels = kernels},
                   .parts = view,
                   .part_count = 1,
                   .out = out,
                   .change = change,
                   .row_stride = padded_stride(out->depth)};
    job.scratch = scratch;
    pack_panels(&job, 0, packed_panels(out), 0);
}

void packed_read_column(const Packed *matrix, size_t column, float *out)
{
    const size_t group = packed_group(matrix->dtype);
    const char *start = (const char *)packed_panel(matrix, column / matrix->width) +
                        column % matrix->width * group * dtype_size(matrix->dtype);
    if (group == 1) {
        floats_widen(out, start, matrix->dtype, matrix->width, matrix->depth);
        return;
    }
    for (size_t k = 0; k < matrix->depth; k += group) {
        uint32_t word;
        memcpy(&word, start + k / group * matrix->width * sizeof word, sizeof word);
        word ^= matrix->in_bundles ? BUNDLE_BIAS * 0x01010101U : 0;
        for (size_t i = 0; i < group; i++)
            out[k + i] = matrix->dtype == DTYPE_I8
                             ? (float)(int8_t)(word >> 8 * i) * matrix->scales[column]
                             : bf16_to_float((uint16_t)(word >> 16 * i));
    }
}
