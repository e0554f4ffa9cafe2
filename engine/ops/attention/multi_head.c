#include "engine/ops/attention/multi_head.h"

#include <math.h>
#include <string.h>

#include "engine/ops/attention/attend.h"

enum {
    MOST_CHUNK_ROWS = 768, /* enough to pay for packing the keys and values again */
};

HeadStrides head_strides(const Shape *shape)
{
    return (HeadStrides){broadcast_stride(shape, 4), broadcast_stride(shape, 3),
                         broadcast_stride(shape, 2), broadcast_stride(shape, 1)};
}

static Attend describe(const MultiHead *heads, const Kernels *kernels)
{
    const size_t width = kernels->panel_width;
    return (Attend){.query_stride = heads->queries.row,
                    .out_stride = heads->out.row,
                    .keys = packed_describe(DTYPE_F32, heads->key_size, heads->key_count, width),
                    .values =
                        packed_describe(DTYPE_F32, heads->key_count, heads->value_size, width),
                    .scale = heads->scale,
                    .bias_stride = (ptrdiff_t)heads->mask.row,
                    .causal = heads->causal};
}

OpPhase multi_head_plan(MultiHead *heads, OpPlan *plan)
{
    const size_t count = heads->batches * heads->heads;
    if (count == 0 || heads->rows == 0)
        return (OpPhase){0};
    const size_t chunks =
        size_max(divide_up(plan->threads, count), divide_up(heads->rows, MOST_CHUNK_ROWS));
    heads->chunk = divide_up(heads->rows, chunks);
    const Attend job = describe(heads, plan->kernels);
    plan->thread_bytes = round_up(packed_bytes(&job.keys), CACHE_LINE) +
                         round_up(packed_bytes(&job.values), CACHE_LINE) +
                         attend_scratch_bytes(heads->key_count);
    const size_t pairs = count * heads->rows * heads->key_count / (heads->causal ? 2 : 1);
    plan->load.multiply_adds = pairs * (heads->key_size + heads->value_size);
    return (OpPhase){.items = count * divide_up(heads->rows, heads->chunk),
                     .cost = (heads->chunk + 8) * heads->key_count *
                             (heads->key_size + heads->value_size + 64) / 32};
}

/* Packs a matrix whose depth and columns lie these distances apart. Gives the memory after it. */
static char *pack(const Kernels *kernels, Packed *out, char *memory, const float *source,
                  size_t depth_stride, size_t column_stride)
{
    out->data = memory;
    if (column_stride == 1 || out->columns == 1)
        kernels->pack_rows(out, source, depth_stride);
    else
        kernels->pack_columns(out, source, column_stride);
    return memory + round_up(packed_bytes(out), CACHE_LINE);
}

static void record(const MultiHead *heads, ScoreStage stage, float *target, const float *scores)
{
    if (target && stage == heads->stage)
        memcpy(target, scores, heads->key_count * sizeof *scores);
}

/* Attends from one row step by step, for what `attend` does not do. */
static void attend_openly(const Kernels *kernels, const MultiHead *heads, const Attend *job,
                          size_t row, float *scores, float *recorded)
{
    const size_t n = heads->key_count;
    const Matmul score = {
        .a = job->queries + row * job->query_stride, .rows = 1, .b = job->keys, .out = scores};
    kernels->matmul(&score, 0, packed_panels(&score.b));
    kernels->affine_uniform(scores, scores, n, heads->scale, 0);
    record(heads, STAGE_SCALED, recorded, scores);

    for (size_t i = 0; i < n && job->bias; i++)
        scores[i] += job->bias[row * heads->mask.row + i * heads->mask.column];
    for (size_t i = job->visible + row; i < n && job->causal; i++)
        scores[i] = -INFINITY;
    record(heads, STAGE_MASKED, recorded, scores);

    /* What is masked out stays so. */
    for (size_t i = 0; i < n && heads->softcap > 0; i++)
        scores[i] =
            isinf(scores[i]) ? scores[i] : heads->softcap * tanhf(scores[i] / heads->softcap);
    record(heads, STAGE_CAPPED, recorded, scores);

    kernels->softmax(scores, scores, n, 1, NULL);
    for (size_t i = 0; i < n && heads->zeroes_nan; i++)
        scores[i] = isnan(scores[i]) ? 0 : scores[i];
    record(heads, STAGE_WEIGHTS, recorded, scores);

    const Matmul mix = {
        .a = scores, .rows = 1, .b = job->values, .out = job->out + row * job->out_stride};
    kernels->matmul(&mix, 0, packed_panels(&mix.b));
}

static size_t offset_of(const HeadStrides *strides, size_t batch, size_t head, size_t row)
{
    return batch * strides->batch + head * strides->head + row * strides->row;
}

void multi_head_run(const MultiHead *heads, const HeadData *data, const OpPlan *plan,
                    const OpWork *work)
{
    const Kernels *kernels = plan->kernels;
    const size_t chunks = divide_up(heads->rows, heads->chunk);
    const bool is_plain = !data->scores && heads->softcap == 0 && heads->value_size > 0 &&
                          (!data->mask || heads->mask.column == 1);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t batch = item / chunks / heads->heads;
        const size_t head = item / chunks % heads->heads;
        const size_t first = item % chunks * heads->chunk;
        Attend job = describe(heads, kernels);
        job.rows = size_min(heads->chunk, heads->rows - first);
        job.queries = data->queries + offset_of(&heads->queries, batch, head, first);
        job.out = data->out + offset_of(&heads->out, batch, head, first);
        job.bias = data->mask ? data->mask + offset_of(&heads->mask, batch, head, first) : NULL;
        job.visible = heads->past + first + 1;

        const size_t shared = head / heads->group;
        char *memory = pack(kernels, &job.keys, work->scratch,
                            data->keys + offset_of(&heads->keys, batch, shared, 0),
                            heads->keys.column, heads->keys.row);
        float *scores = (float *)pack(kernels, &job.values, memory,
                                      data->values + offset_of(&heads->values, batch, shared, 0),
                                      heads->values.row, heads->values.column);
        if (is_plain)
            attend(kernels, &job, scores);
        for (size_t row = 0; row < job.rows && (!is_plain || heads->zeroes_nan); row++) {
            const size_t at = (item / chunks * heads->rows + first + row) * heads->key_count;
            if (!is_plain || isnan(job.out[row * job.out_stride]))
                attend_openly(kernels, heads, &job, row, scores,
                              data->scores ? data->scores + at : NULL);
        }
    }
}
