#include "engine/ops/transformer/screened_head.h"

#include "engine/ops/general/arguments.h"

enum {
    PHASE_ROUND,
    PHASE_MULTIPLY
};

static bool smooth_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->phases[0] = (OpPhase){.items = count_lines(x), .cost = (size_t)x->shape.dims[1]};
    return op_require_dtype(x, "the input", DTYPE_F32, err);
}

static void smooth_run(const OpPlan *plan, const OpWork *work)
{
    const size_t depth = (size_t)plan->in[0]->shape.dims[1];
    for (size_t at = work->begin * depth; at < work->end * depth; at += depth)
        plan->kernels->hadamard((float *)plan->out[0]->data + at, floats_of(plan->in[0]) + at,
                                depth, plan->node->params, (float[2]){0});
}

static bool configure_product(OpPlan *plan, Error *err)
{
    const Screen *screen = plan->node->params;
    const Tensor *x = plan->in[0];
    const size_t rows = count_lines(x);
    const Shape shape = shape_matrix(rows, screen->table.columns);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->phases[PHASE_MULTIPLY] =
        (OpPhase){.items = packed_panels(&screen->bytes), .cost = 2 * rows * screen->table.depth};
    op_count_product(plan, rows, &screen->table);
    return op_require_dtype(x, "the input", DTYPE_F32, err) &&
           op_require_depth(x, screen->table.depth, err);
}

static bool estimate_configure(OpPlan *plan, Error *err)
{
    const Screen *screen = plan->node->params;
    const size_t rows = count_lines(plan->in[0]);
    const size_t depth = screen->table.depth;
    plan->shared_bytes = rows * (sizeof(RowScale) + depth * sizeof(int16_t));
    plan->thread_bytes = depth * sizeof(float);
    plan->phases[PHASE_ROUND] = (OpPhase){.items = rows, .cost = 4 * depth};
    const bool ok = configure_product(plan, err);
    plan->load.stored_bytes = packed_bytes(&screen->bytes);
    plan->load.in_bytes = true;
    return ok;
}

static void estimate_run(const OpPlan *plan, const OpWork *work)
{
    const Screen *screen = plan->node->params;
    const size_t rows = count_lines(plan->in[0]);
    const size_t depth = screen->table.depth;
    int16_t *integers = plan->shared;
    RowScale *scales = (RowScale *)(integers + rows * depth);
    if (work->phase == PHASE_MULTIPLY) {
        plan->kernels->estimate_logits(plan->out[0]->data, screen,
                                       &(RoundedRows){integers, scales, rows}, work->begin,
                                       work->end);
        return;
    }
    for (size_t row = work->begin; row < work->end; row++)
        scales[row] = screen_round_row(screen, plan->kernels, floats_of(plan->in[0]) + row * depth,
                                       integers + row * depth, work->scratch);
}

static bool exact_configure(OpPlan *plan, Error *err)
{
    const Screen *screen = plan->node->params;
    plan->thread_bytes = 2 * screen->bytes.width * screen->table.depth * sizeof(float);
    return configure_product(plan, err);
}

static void exact_run(const OpPlan *plan, const OpWork *work)
{
    const Screen *screen = plan->node->params;
    const Packed *table = &screen->table;
    const size_t width = screen->bytes.width;
    float *widened = (float *)work->scratch + width * table->depth;
    for (size_t first = work->begin * width; first < work->end * width; first += width) {
        const size_t count = size_min(width, table->columns - first);
        Matmul job = {.a = plan->in[0]->data,
                      .a_stride = table->depth,
                      .rows = count_lines(plan->in[0]),
                      .b = packed_describe(DTYPE_F32, table->depth, count, width),
                      .out = (float *)plan->out[0]->data + first,
                      .out_stride = table->columns,
                      .bias = screen->bias ? screen->bias + first : NULL};
        job.b.data = work->scratch;
        plan->kernels->pack_columns(
            &job.b, table_columns(plan->kernels, table, first, count, widened), table->depth);
        plan->kernels->matmul(&job, 0, 1);
    }
}

const OpDef op_smooth_rows = {"SmoothRows",     1, 1, 1, .configure = smooth_configure,
                              .run = smooth_run};
const OpDef op_estimate_logits = {"EstimateLogits",   1, 1, 1, .configure = estimate_configure,
                                  .run = estimate_run};
const OpDef op_exact_logits = {"ExactLogits",   1, 1, 1, .configure = exact_configure,
                               .run = exact_run};
