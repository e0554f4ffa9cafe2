/* Multiplication by constant weights. */
#include "engine/ops/fused.h"
#include "engine/ops/matmul/epilogue.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/matmul/rhs.h"
#include "engine/ops/quant/int8.h"

enum {
    MOST_JOINED = 3, /* queries, keys and values */

    PHASE_SCALES = 0, /* one for each row of bytes */
    PHASE_MULTIPLY,
    PHASE_EPILOGUE,
};

typedef struct {
    LinearParams parts[MOST_JOINED]; /* one for each output */
    bool needs_matrix;
} DenseParams;

typedef struct {
    Epilogue epilogue;
    Quantization how;
    size_t scales;            /* their offset */
    size_t ends[MOST_JOINED]; /* of each part's items */
} DenseState;

static bool dense_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                          Error *err)
{
    const Tensor *weights = constants[INPUT_WEIGHTS];
    const bool transposed = node_int(node, "transB", 0) != 0;
    Rhs rhs = {.input = INPUT_WEIGHTS,
               .count = 1,
               .depth = dim(weights, transposed),
               .columns = dim(weights, !transposed),
               .transposed = transposed};
    DenseParams *params = arena_alloc(packer->arena, 1, sizeof *params, err);
    if (!params || !rhs_prepack(&rhs, node, weights, packer, err))
        return false;
    const Tensor *bias = node->input_count > INPUT_BIAS ? constants[INPUT_BIAS] : NULL;
    params->parts[0] = (LinearParams){
        .weights = *rhs.packed, .bias = floats_of(bias), .activation = node_activation(node)};
    params->needs_matrix = node_attribute(node, "transB") != NULL;
    if (bias) { /* kept here, so that nodes can be joined */
        params->parts[0].bias = arena_copy(packer->arena, bias->data, tensor_bytes(bias), err);
        node->inputs[INPUT_BIAS] = NO_VALUE;
    }
    node->params = params;
    return !bias || params->parts[0].bias;
}

bool dense_join(Node *node, const Node *other)
{
    DenseParams *params = (DenseParams *)node->params;
    const DenseParams *added = other->params;
    if (node->output_count == MOST_JOINED || node_input(node, INPUT_RESIDUAL) != NO_VALUE ||
        node_input(other, INPUT_RESIDUAL) != NO_VALUE ||
        node_input(node, INPUT_SCALE) != node_input(other, INPUT_SCALE) ||
        node_input(node, INPUT_ZERO) != node_input(other, INPUT_ZERO) ||
        params->parts[0].weights.depth != added->parts[0].weights.depth)
        return false;
    params->parts[node->output_count] = added->parts[0];
    params->needs_matrix |= added->needs_matrix;
    return true;
}

static Matmul describe(const OpPlan *plan, size_t index)
{
    const LinearParams *part = &((const DenseParams *)plan->node->params)->parts[index];
    return linear_matmul(part, plan->in[0]->data, count_lines(plan->in[0]), plan->out[index]->data,
                         NULL);
}

static bool dense_configure(OpPlan *plan, Error *err)
{
    const DenseParams *params = plan->node->params;
    DenseState *state = OP_STATE(DenseState, plan);
    const Tensor *x = plan->in[0];
    if (!int8_configure(&state->how, plan, &params->parts[0].weights, err) ||
        !op_require_rank(x, "the input", params->needs_matrix ? 2 : 1,
                         params->needs_matrix ? 2 : MAX_RANK, err) ||
        !op_require_depth(x, params->parts[0].weights.depth, err))
        return false;

    for (size_t i = 0; i < plan->node->output_count; i++) {
        const Matmul job = describe(plan, i);
        Shape shape = x->shape;
        shape.dims[shape.rank - 1] = (int64_t)job.b.columns;
        if (i > 0 ? !op_describe(op_output(plan, i), DTYPE_F32, &shape, err)
                  : !epilogue_configure(&state->epilogue, plan, &shape, job.activation,
                                        &plan->phases[PHASE_EPILOGUE], err))
            return false;
        const OpPhase phase = matmul_phase(plan->kernels, &job);
        state->ends[i] = plan->phases[PHASE_MULTIPLY].items += phase.items;
        plan->phases[PHASE_MULTIPLY].cost = phase.cost;
        op_count_product(plan, job.rows, &job.b);
    }
    if (is_int8(&params->parts[0].weights)) {
        plan->phases[PHASE_SCALES].items = describe(plan, 0).rows;
        state->scales = shared_reserve(plan, describe(plan, 0).rows * sizeof state->how);
    }
    return true;
}

static void dense_run(const OpPlan *plan, const OpWork *work)
{
    const DenseState *state = OP_STATE(const DenseState, plan);
    Quantization *scales = plan->phases[PHASE_SCALES].items ? shared_at(plan, state->scales) : NULL;
    if (work->phase == PHASE_SCALES) {
        for (size_t row = work->begin; scales && row < work->end; row++)
            scales[row] = state->how;
        return;
    }
    if (work->phase == PHASE_EPILOGUE) {
        epilogue_run(&state->epilogue, plan, work);
        return;
    }
    for (size_t i = 0, first = 0; first < work->end; first = state->ends[i++]) {
        if (work->begin >= state->ends[i])
            continue;
        Matmul job = describe(plan, i);
        job.a_scales = scales;
        if (i == 0) {
            const Product product = epilogue_product(&state->epilogue, plan);
            job.out = product.out;
            job.residual = product.residual;
            job.activation = product.activation;
        }
        matmul_items(plan->kernels, &job, size_max(work->begin, first) - first,
                     size_min(work->end, state->ends[i]) - first);
    }
}

const OpDef op_dense = {"Dense",
                        2,
                        INPUT_ZERO + 1,
                        MOST_JOINED,
                        .prepare = dense_prepare,
                        .configure = dense_configure,
                        .run = dense_run};
