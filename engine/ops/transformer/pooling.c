#include "engine/ops/transformer/pooling.h"

#include <math.h>
#include <string.h>

static size_t width_of(const OpPlan *plan)
{
    return (size_t)plan->in[0]->shape.dims[1];
}

static const float *wanted_rows(const OpPlan *plan, const Segment *segment)
{
    const size_t row = segment->first_row + segment->first_wanted;
    return (const float *)plan->in[0]->data + row * width_of(plan);
}

static bool pool_configure(OpPlan *plan, Error *err)
{
    (void)err;
    const PoolingParams *params = plan->node->params;
    const size_t segments = plan->batch->count;
    const Shape shape = shape_matrix(segments, params->count * width_of(plan));
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->phases[0] =
        (OpPhase){.items = segments, .cost = shape_count(&plan->in[0]->shape) / segments};
    return true;
}

static void take_largest(float *out, const float *rows, size_t count, size_t width)
{
    for (size_t row = 1; row < count; row++) {
        const float *x = rows + row * width;
#pragma omp simd
        for (size_t i = 0; i < width; i++)
            out[i] = x[i] > out[i] ? x[i] : out[i];
    }
}

static void average(float *out, const float *rows, const Segment *segment, size_t width,
                    PoolMode mode)
{
    float total = 0;
    memset(out, 0, width * sizeof *out);
    for (size_t row = 0; row < segment->wanted; row++) {
        const float *x = rows + row * width;
        const size_t position = segment->first_wanted + row + 1;
        const float weight = mode == POOLING_WEIGHTED_MEAN ? (float)position : 1;
        total += weight;
#pragma omp simd
        for (size_t i = 0; i < width; i++)
            out[i] += weight * x[i];
    }
    const float divisor = mode == POOLING_SUM_OVER_ROOT ? sqrtf(total) : total;
    for (size_t i = 0; i < width; i++)
        out[i] /= divisor;
}

static void pool_run(const OpPlan *plan, const OpWork *work)
{
    const PoolingParams *params = plan->node->params;
    const size_t width = width_of(plan);
    float *out = (float *)plan->out[0]->data + work->begin * params->count * width;
    for (size_t item = work->begin; item < work->end; item++) {
        const Segment *segment = &plan->batch->segments[item];
        const float *rows = wanted_rows(plan, segment);
        for (size_t i = 0; i < params->count; i++, out += width) {
            const PoolMode mode = params->modes[i];
            const size_t first = mode == POOLING_LAST ? segment->wanted - 1 : 0;
            memcpy(out, rows + first * width, width * sizeof *out);
            if (mode == POOLING_MAX)
                take_largest(out, rows, segment->wanted, width);
            else if (mode != POOLING_FIRST && mode != POOLING_LAST)
                average(out, rows, segment, width, mode);
        }
    }
}

static bool wanted_configure(OpPlan *plan, Error *err)
{
    (void)err;
    size_t rows = 0;
    for (size_t i = 0; i < plan->batch->count; i++)
        rows += plan->batch->segments[i].wanted;
    const Shape shape = shape_matrix(rows, width_of(plan));
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->phases[0] = (OpPhase){.items = rows > 0, .cost = shape_count(&shape)};
    return true;
}

static void wanted_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    float *out = plan->out[0]->data;
    for (size_t i = 0; i < plan->batch->count; i++) {
        const Segment *segment = &plan->batch->segments[i];
        const size_t count = segment->wanted * width_of(plan);
        memcpy(out, wanted_rows(plan, segment), count * sizeof *out);
        out += count;
    }
}

const OpDef op_pool_segments = {"PoolSegments", 1, 1, 1, .configure = pool_configure,
                                .run = pool_run};
const OpDef op_wanted_rows = {"WantedRows",     1, 1, 1, .configure = wanted_configure,
                              .run = wanted_run};
