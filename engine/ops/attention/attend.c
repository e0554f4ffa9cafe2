#include "engine/ops/attention/attend.h"

#include <string.h>

enum {
    BLOCK_ROWS = 24
}; /* whose scores exist at once */

size_t attend_scratch_bytes(size_t key_count)
{
    return BLOCK_ROWS * padded_stride(key_count) * sizeof(float);
}

static size_t visible_keys(const Attend *job, size_t row)
{
    const size_t all = job->keys.columns + job->path_length;
    return job->causal ? size_min(job->visible + row, all) : all;
}

static ScatteredRows path_keys(const Attend *job, size_t row)
{
    return (ScatteredRows){.starts = job->paths + row * job->path_stride,
                           .offset = job->path_offset,
                           .count = visible_keys(job, row) - job->keys.columns,
                           .size = job->keys.depth,
                           .dtype = job->keys.dtype,
                           .ahead = job->path_ahead};
}

static const float *bias_of(const Attend *job, size_t row)
{
    return job->bias ? job->bias + (ptrdiff_t)row * job->bias_stride : NULL;
}

/* Turns a row's scores for the shared keys into `count` weights, for those and for its path. */
static void weigh(const Kernels *kernels, const Attend *job, size_t row, size_t count,
                  float *scores)
{
    if (job->path_length > 0) {
        const ScatteredRows keys = path_keys(job, row);
        kernels->dot_rows(scores + job->keys.columns, job->queries + row * job->query_stride,
                          &keys);
    }
    const size_t visible = visible_keys(job, row);
    kernels->softmax(scores, scores, visible, job->scale, bias_of(job, row));
    memset(scores + visible, 0, (count - visible) * sizeof *scores);
}

static void add_weights(float *sums, const float *weights, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] += weights[i];
}

static void attend_block(const Kernels *kernels, const Attend *job, size_t first, size_t rows,
                         float *scores)
{
    const size_t count = visible_keys(job, first + rows - 1);
    const size_t shared = size_min(count, job->keys.columns);
    const size_t stride = padded_stride(count);
    Matmul score = {.a = job->queries + first * job->query_stride,
                    .a_stride = job->query_stride,
                    .rows = rows,
                    .b = job->keys,
                    .out = scores,
                    .out_stride = stride};
    score.b.columns = shared;
    kernels->matmul(&score, 0, packed_panels(&score.b));

    if (job->causal || job->path_length > 0) {
        for (size_t r = 0; r < rows; r++)
            weigh(kernels, job, first + r, count, scores + r * stride);
    } else {
        kernels->softmax_rows(&(SoftmaxRows){scores, stride, rows, count, job->scale,
                                             bias_of(job, first), job->bias_stride});
    }
    for (size_t r = 0; job->weight_sums && r < rows; r++)
        add_weights(job->weight_sums + (first + r) * job->keys.columns, scores + r * stride,
                    shared);

    Matmul mix = {.a = scores,
                  .a_stride = stride,
                  .rows = rows,
                  .b = job->values,
                  .out = job->out + first * job->out_stride,
                  .out_stride = job->out_stride};
    mix.b.depth = shared;
    kernels->matmul(&mix, 0, packed_panels(&mix.b));

    for (size_t r = 0; r < rows && job->path_length > 0; r++) {
        ScatteredRows values = path_keys(job, first + r);
        values.offset += job->value_offset;
        values.size = job->values.columns;
        kernels->mix_rows(mix.out + r * job->out_stride, scores + r * stride + shared, &values);
    }
}

void attend(const Kernels *kernels, const Attend *job, float *scratch)
{
    for (size_t first = 0; first < job->rows; first += BLOCK_ROWS)
        attend_block(kernels, job, first, size_min(BLOCK_ROWS, job->rows - first), scratch);
}
