#include "engine/kernels/weights.h"

#include <stdatomic.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/tensor/half.h"

enum {
    BLOCK_COLUMNS = 64, /* a multiple of every panel width */
    BLOCK_DEPTH = 128,
    SLAB_BYTES = 8 * MEBIBYTE, /* of a source that are resident at once */
    MOST_BYTE_DEPTH = 65536,   /* at which a sum of products still fits 32 bits */
};

/* The columns of `parts`, side by side, from `first_column` on. */
typedef struct {
    const Packer *packer;
    const MatrixView *parts;
    size_t first_column;
    Packed *out;
    atomic_bool inexact;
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

/* Reads part of a column. Those past the last are zero. */
static void read_column(const PackJob *job, size_t column, size_t k, size_t count, float *out)
{
    if (column >= job->out->columns) {
        memset(out, 0, count * sizeof *out);
        return;
    }
    const MatrixView *part = job->parts;
    for (; column >= part->columns; part++)
        column -= part->columns;
    floats_widen(out, view_at(part, k, column), part->dtype, part->depth_stride, count);
}

static bool all_exact(const float *values, size_t count, DType dtype)
{
    uint32_t lost = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = float_bits(values[i]);
        lost |= dtype == DTYPE_BF16 ? bits & 0xFFFF
                                    : bits ^ float_bits(f16_to_float(f16_from_float(values[i])));
    }
    return lost == 0;
}

/* The scale that takes a column's largest size to 127. It is NaN if any value is. */
static float column_scale(const PackJob *job, size_t column)
{
    uint32_t largest = 0;
    for (size_t k = 0; k < job->out->depth; k += BLOCK_DEPTH) {
        float values[BLOCK_DEPTH] = {0};
        read_column(job, column, k, size_min(BLOCK_DEPTH, job->out->depth - k), values);
        for (size_t i = 0; i < BLOCK_DEPTH; i++) {
            const uint32_t size = float_bits(values[i]) & INT32_MAX;
            largest = size > largest ? size : largest;
        }
    }
    const float size = float_from_bits(largest);
    return size < 0x1p-100F ? 1 : size / 127;
}

/* Replaces the start of `values` with the words that hold `depth` of them. */
static void narrow(const PackJob *job, size_t column, float values[BLOCK_DEPTH], size_t depth)
{
    const Packed *out = job->out;
    if (out->dtype == DTYPE_BF16) {
        uint16_t halves[BLOCK_DEPTH];
        for (size_t i = 0; i < BLOCK_DEPTH; i++)
            halves[i] = (uint16_t)(float_bits(values[i]) >> 16);
        memcpy(values, halves, sizeof halves);
    } else if (out->dtype == DTYPE_I8) {
        int8_t bytes[BLOCK_DEPTH] = {0};
        const Quantization how = {.dtype = DTYPE_I8, .scale = out->scales[column]};
        job->packer->kernels->quantize(bytes, values, depth, &how);
        int32_t sum = 0;
        for (size_t i = 0; i < BLOCK_DEPTH; i++)
            sum += bytes[i];
        out->sums[column] += sum;
        memcpy(values, bytes, sizeof bytes);
    }
}

/* Stores values[column][k], which it may overwrite, from depth `k` of the panel at `column`. */
static void store_block(const PackJob *job, float values[][BLOCK_DEPTH], size_t column, size_t k,
                        size_t depth)
{
    const Packed *out = job->out;
    const size_t width = out->width;
    void *target = (char *)packed_panel(out, column / width) + k * width * dtype_size(out->dtype);
    if (out->dtype == DTYPE_F16) {
        for (size_t i = 0; i < depth; i++) {
            for (size_t c = 0; c < width; c++)
                ((uint16_t *)target)[i * width + c] = f16_from_float(values[c][i]);
        }
        return;
    }

    const size_t words = depth / packed_group(out->dtype);
    for (size_t c = 0; c < width; c++)
        narrow(job, column + c, values[c], depth);
    Packed block = packed_describe(DTYPE_F32, words, width, width);
    block.data = target;
    if (width == 1)
        memcpy(target, values[0], words * sizeof(float));
    else
        job->packer->kernels->pack_columns(&block, values[0], BLOCK_DEPTH);
}

/* Packs panels or, while the output has no data, only checks that its type loses nothing. */
static void visit_panels(void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    PackJob *job = context;
    const Packed *out = job->out;
    float values[BLOCK_COLUMNS][BLOCK_DEPTH] = {0};
    for (size_t panel = begin; panel < end; panel++) {
        const size_t column = job->first_column + panel * out->width;
        for (size_t c = 0; c < out->width && out->scales; c++)
            out->scales[column + c] = column_scale(job, column + c);
        for (size_t k = 0; k < out->depth && !atomic_load(&job->inexact); k += BLOCK_DEPTH) {
            const size_t depth = size_min(BLOCK_DEPTH, out->depth - k);
            for (size_t c = 0; c < out->width; c++) {
                read_column(job, column + c, k, depth, values[c]);
                if (!out->data && !all_exact(values[c], depth, out->dtype))
                    atomic_store(&job->inexact, true);
            }
            if (out->data)
                store_block(job, values, column, k, depth);
        }
    }
}

static void evict(const MatrixView *view)
{
    if (!view->mapped || view->depth == 0 || view->columns == 0)
        return;
    const char *last = view_at(view, view->depth - 1, view->columns - 1);
    file_evict(view->data, (size_t)(last - (const char *)view->data));
}

/* Visits every panel, a slab at a time. Returns false if the output's type proved too narrow. */
static bool visit_all(const Packer *packer, const MatrixView *parts, size_t part_count, Packed *out)
{
    PackJob job = {.packer = packer, .parts = parts, .out = out};
    const size_t slab = round_up(SLAB_BYTES / (sizeof(float) * out->depth + 1) + 1, BLOCK_COLUMNS);
    for (; job.first_column < out->columns && !atomic_load(&job.inexact);
         job.first_column += slab) {
        const size_t panels =
            divide_up(size_min(slab, out->columns - job.first_column), out->width);
        team_run(packer->team, visit_panels, &job, panels, BLOCK_COLUMNS / out->width);
        for (size_t i = 0; i < part_count; i++)
            evict(&parts[i]);
    }
    return !atomic_load(&job.inexact);
}

static bool holds_exactly(const Packer *packer, const MatrixView *parts, size_t part_count,
                          Packed *candidate)
{
    if (candidate->depth % packed_group(candidate->dtype) != 0)
        return false;
    bool same_type = true;
    for (size_t i = 0; i < part_count; i++)
        same_type &= parts[i].dtype == candidate->dtype;
    return same_type || candidate->dtype == DTYPE_F32 ||
           visit_all(packer, parts, part_count, candidate);
}

static Packed narrowest_exact(const Packer *packer, const MatrixView *parts, size_t part_count,
                              size_t columns, size_t width)
{
    static const DType narrowest_first[] = {DTYPE_BF16, DTYPE_F16, DTYPE_F32};
    for (const DType *dtype = narrowest_first;; dtype++) {
        Packed candidate = packed_describe(*dtype, parts[0].depth, columns, width);
        if (holds_exactly(packer, parts, part_count, &candidate))
            return candidate;
    }
}

bool weights_pack(const Packer *packer, const MatrixView *parts, size_t part_count, size_t width,
                  Packed *out, Error *err)
{
    const size_t depth = parts[0].depth;
    size_t columns = 0;
    for (size_t i = 0; i < part_count; i++)
        columns += parts[i].columns;

    if (packer->int8 && depth % packed_group(DTYPE_I8) == 0 && depth <= MOST_BYTE_DEPTH) {
        *out = packed_describe(DTYPE_I8, depth, columns, width);
        out->scales =
            arena_alloc(packer->arena, round_up(columns, width), sizeof *out->scales, err);
        out->sums = arena_alloc(packer->arena, round_up(columns, width), sizeof *out->sums, err);
        if (!out->scales || !out->sums)
            return false;
    } else {
        *out = narrowest_exact(packer, parts, part_count, columns, width);
    }
    out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
    return out->data && visit_all(packer, parts, part_count, out);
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
        for (size_t i = 0; i < group; i++)
            out[k + i] = matrix->dtype == DTYPE_I8
                             ? (float)(int8_t)(word >> 8 * i) * matrix->scales[column]
                             : bf16_to_float((uint16_t)(word >> 16 * i));
    }
}
