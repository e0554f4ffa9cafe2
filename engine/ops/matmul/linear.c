#include "engine/ops/matmul/linear.h"

#include "engine/kernels/smoothing.h"
#include "engine/ops/general/arguments.h"

enum {
    ROW_BLOCK_BYTES = 512 * 1024, /* of the left side, which stays in cache while panels pass */
    LEAST_BLOCK_TILES = 12,       /* enough arithmetic to hide reading a panel from memory */
    ENOUGH_ITEMS = 8,             /* for threads to share; fewer panels need more blocks */
};

static size_t rows_per_block(const Kernels *kernels, const Matmul *job)
{
    const size_t fitting =
        ROW_BLOCK_BYTES / (sizeof(float) * size_max(packed_row_words(&job->b), 1));
    const size_t rows = size_max(job->rows, 1);
    const size_t shared = divide_up(rows * packed_panels(&job->b), ENOUGH_ITEMS);
    const size_t most = size_max(size_min(fitting, shared), LEAST_BLOCK_TILES * kernels->tile_rows);
    return round_up(divide_up(rows, divide_up(rows, most)), kernels->tile_rows);
}

OpPhase matmul_phase(const Kernels *kernels, const Matmul *job)
{
    const size_t rows = rows_per_block(kernels, job);
    /* A vector multiply-add counts as one operation. */
    return (OpPhase){.items = divide_up(job->rows, rows) * packed_panels(&job->b),
                     .cost = rows * (job->b.depth + 1) * 2};
}

void matmul_items(const Kernels *kernels, const Matmul *job, size_t begin, size_t end)
{
    const size_t rows = rows_per_block(kernels, job);
    const size_t panels = packed_panels(&job->b);
    while (begin < end) {
        const size_t row = begin / panels * rows;
        const size_t first_panel = begin % panels;
        const size_t count = size_min(panels - first_panel, end - begin);

        Matmul block = *job;
        block.rows = size_min(rows, job->rows - row);
        block.a += row * job->a_stride;
        block.out += row * job->out_stride;
        if (job->a_scales)
            block.a_scales += row;
        if (job->residual)
            block.residual += row * job->out_stride;
        kernels->matmul(&block, first_panel, first_panel + count);
        begin += count;
    }
}

Matmul linear_matmul(const LinearParams *layer, const float *x, size_t rows, float *out,
                     const float *residual)
{
    return (Matmul){.a = x,
                    .a_stride = packed_row_words(&layer->weights),
                    .rows = rows,
                    .b = layer->weights,
                    .out = out,
                    .out_stride = layer->weights.columns,
                    .bias = layer->bias,
                    .residual = residual,
                    .activation = layer->activation};
}

enum {
    PHASE_QUANTIZE,
    PHASE_MULTIPLY
};

static Matmul describe(const OpPlan *plan)
{
    return linear_matmul(plan->node->params, plan->in[0]->data, count_lines(plan->in[0]),
                         plan->out[0]->data, floats_of(op_input(plan, 1)));
}

static bool linear_configure(OpPlan *plan, Error *err)
{
    const LinearParams *params = plan->node->params;
    const Tensor *x = plan->in[0];
    const Tensor *residual = op_input(plan, 1);
    if (!op_require_dtype(x, "the input", DTYPE_F32, err) ||
        !op_require_depth(x, params->weights.depth, err))
        return false;

    Shape shape = x->shape;
    shape.dims[shape.rank - 1] = (int64_t)params->weights.columns;
    if (residual && (residual->dtype != DTYPE_F32 || !shape_equal(&residual->shape, &shape)))
        return error_set(err, ERR_INVALID, "the residual must be FP32 %s", shape_text(&shape).text);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    const Matmul job = describe(plan);
    if (job.b.dtype == DTYPE_I8) {
        plan->shared_bytes = job.rows * (sizeof(Quantization) + job.a_stride * sizeof(uint32_t));
        plan->thread_bytes = job.b.depth * sizeof(float);
        plan->phases[PHASE_QUANTIZE] = (OpPhase){.items = job.rows, .cost = job.b.depth};
    }
    plan->phases[PHASE_MULTIPLY] = matmul_phase(plan->kernels, &job);
    op_count_product(plan, job.rows, &job.b);
    return true;
}

static void linear_run(const OpPlan *plan, const OpWork *work)
{
    Matmul job = describe(plan);
    if (job.b.dtype == DTYPE_I8) {
        const LinearParams *layer = plan->node->params;
        const size_t words = job.a_stride;
        uint32_t *bytes = plan->shared;
        Quantization *scales = (Quantization *)(bytes + job.rows * words);
        if (work->phase == PHASE_QUANTIZE) {
            for (size_t row = work->begin; row < work->end; row++)
                scales[row] = smoothed_round_row(plan->kernels, &job.b, &layer->smoothing,
                                                 bytes + row * words, job.a + row * job.b.depth,
                                                 work->scratch);
            return;
        }
        job.a_bytes = bytes;
        job.a_scales = scales;
    }
    matmul_items(plan->kernels, &job, work->begin, work->end);
}

const OpDef op_linear = {"Linear", 1, 2, 1, .configure = linear_configure, .run = linear_run};
