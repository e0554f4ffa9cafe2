/* MatMul and Gemm as they are written. With constant weights, a pass makes them Dense instead. */
#include "engine/ops/fused.h"
#include "engine/ops/matmul/contraction.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/matmul/matmul_int32.h"
#include "engine/ops/matmul/rhs.h"

enum {
    PHASE_PACK,
    PHASE_FLIP, /* Gemm's A */
    PHASE_MULTIPLY,
    PHASE_ADD, /* Gemm's C */

    SMALL_PRODUCT = 4096,         /* multiply-adds */
    CACHED_LEFT_FLOATS = 1 << 17, /* a left side that stays in cache while the panels pass */
};

/* All give the same bits. */
typedef enum {
    PACK_FIRST,
    PACK_EACH, /* panel by the thread that is about to use it, and no other */
    PACK_NONE, /* the matrices are too small to repay it */
} Packing;

typedef struct {
    Rhs right;
    size_t rows;
    Shape batch; /* the leading axes of the output, and of each input */
    Shape left_batch;
    Shape right_batch;
    size_t flipped; /* the offset of a transposed A */
    Packing packing;
} BatchedMatmul;

typedef union {
    BatchedMatmul matmul;
    Contraction contraction;
} MatmulState;

static Packing choose_packing(const BatchedMatmul *matmul, const OpPlan *plan)
{
    const Rhs *right = &matmul->right;
    const size_t left_floats = matmul->rows * right->depth;
    if (plan->node->op == &op_integer_matmul || right->count == 1 ||
        left_floats > CACHED_LEFT_FLOATS)
        return PACK_FIRST;
    if (left_floats * right->columns <= SMALL_PRODUCT)
        return PACK_NONE;
    const bool is_repeated = right->count < shape_count(&matmul->batch);
    return is_repeated || right->count < plan->threads ? PACK_FIRST : PACK_EACH;
}

static bool plan_batch(BatchedMatmul *matmul, OpPlan *plan, const Shape *shape, Error *err)
{
    const bool is_exact = plan->node->op == &op_integer_matmul;
    if (!op_describe(plan->out[0], is_exact ? DTYPE_I32 : DTYPE_F32, shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;
    const Matmul job = rhs_matmul(&matmul->right, plan, matmul->rows);
    matmul->packing = choose_packing(matmul, plan);
    if (matmul->packing == PACK_NONE) {
        plan->phases[PHASE_MULTIPLY] = (OpPhase){1, 16 + job.rows * job.b.depth};
    } else if (matmul->packing == PACK_EACH) {
        plan->thread_bytes = job.b.panel_bytes;
        plan->phases[PHASE_MULTIPLY] =
            (OpPhase){packed_panels(&job.b), 2 * (job.rows + 4) * job.b.depth};
    } else {
        plan->phases[PHASE_PACK] = rhs_plan(&matmul->right, plan);
        plan->phases[PHASE_MULTIPLY] =
            is_exact ? (OpPhase){packed_panels(&job.b), 2 * job.rows * job.b.depth}
                     : matmul_phase(plan->kernels, &job);
    }
    plan->phases[PHASE_MULTIPLY].items *= shape_count(&matmul->batch);
    rhs_count_load(&matmul->right, plan, job.rows * shape_count(&matmul->batch));
    return true;
}

static bool refuse_shapes(const OpPlan *plan, Error *err)
{
    return error_set(err, ERR_INVALID, "%s and %s cannot be multiplied",
                     shape_text(&plan->in[0]->shape).text, shape_text(&plan->in[1]->shape).text);
}

static Shape batch_of(const Tensor *tensor)
{
    Shape batch = tensor->shape;
    batch.rank = batch.rank > 2 ? batch.rank - 2 : 0;
    return batch;
}

static Contraction as_contraction(const BatchedMatmul *matmul)
{
    const int row = matmul->batch.rank;
    const int column = row + 1;
    const int depth = row + 2;
    Contraction all = {.labels = depth + 1, .kept = depth};
    all.sizes[row] = matmul->rows;
    all.sizes[column] = all.strides[1][depth] = matmul->right.columns;
    all.sizes[depth] = all.strides[0][row] = matmul->right.depth;
    all.strides[0][depth] = all.strides[1][column] = 1;
    for (int axis = 0; axis < row; axis++) {
        all.sizes[axis] = (size_t)matmul->batch.dims[axis];
        all.strides[0][axis] =
            broadcast_stride(&matmul->left_batch, row - axis) * all.sizes[row] * all.sizes[depth];
        all.strides[1][axis] = broadcast_stride(&matmul->right_batch, row - axis) *
                               all.sizes[depth] * all.sizes[column];
    }
    return all;
}

static bool matmul_configure(OpPlan *plan, Error *err)
{
    MatmulState *state = OP_STATE(MatmulState, plan);
    const Tensor *a = plan->in[0];
    const Tensor *b = plan->in[1];
    if (a->shape.rank == 0 || b->shape.rank == 0 ||
        dim(a, -1) != dim(b, b->shape.rank > 1 ? -2 : 0))
        return refuse_shapes(plan, err);
    BatchedMatmul matmul = {.rows = a->shape.rank > 1 ? dim(a, -2) : 1,
                            .left_batch = batch_of(a),
                            .right_batch = batch_of(b)};
    matmul.right = (Rhs){.count = shape_count(&matmul.right_batch),
                         .depth = dim(a, -1),
                         .columns = b->shape.rank > 1 ? dim(b, -1) : 1};
    matmul.batch = matmul.left_batch;
    if (!shape_broadcast_with(&matmul.batch, &matmul.right_batch, err))
        return refuse_shapes(plan, err);

    Shape shape = matmul.batch;
    if (a->shape.rank > 1)
        shape.dims[shape.rank++] = (int64_t)matmul.rows;
    if (b->shape.rank > 1)
        shape.dims[shape.rank++] = (int64_t)matmul.right.columns;
    if (a->dtype != DTYPE_F32) {
        state->contraction = as_contraction(&matmul);
        return contraction_configure(&state->contraction, plan, &shape, err);
    }

    if (matmul.right.count == 1) { /* the whole batch is then one multiplication */
        matmul.rows *= shape_count(&matmul.batch);
        matmul.batch.rank = matmul.left_batch.rank = matmul.right_batch.rank = 0;
    }
    state->matmul = matmul;
    return op_require_floats(plan, 1, 2, err) && plan_batch(&state->matmul, plan, &shape, err);
}

static bool gemm_configure(OpPlan *plan, Error *err)
{
    BatchedMatmul *matmul = &OP_STATE(MatmulState, plan)->matmul;
    const Tensor *a = plan->in[0];
    const Tensor *b = plan->in[1];
    const Tensor *c = op_input(plan, 2);
    const bool flips_a = node_int(plan->node, "transA", 0) != 0;
    const bool flips_b = node_int(plan->node, "transB", 0) != 0;
    if (!op_require_floats(plan, 0, 3, err) || !op_require_rank(a, "A", 2, 2, err) ||
        !op_require_rank(b, "B", 2, 2, err))
        return false;
    if (dim(a, !flips_a) != dim(b, flips_b))
        return refuse_shapes(plan, err);

    *matmul = (BatchedMatmul){.rows = dim(a, flips_a)};
    matmul->right = (Rhs){
        .count = 1, .depth = dim(b, flips_b), .columns = dim(b, !flips_b), .transposed = flips_b};
    const Shape shape = shape_matrix(matmul->rows, matmul->right.columns);
    if (c && !broadcasts_to(&c->shape, &shape))
        return error_set(err, ERR_INVALID, "C is %s, which does not broadcast to %s",
                         shape_text(&c->shape).text, shape_text(&shape).text);
    if (!plan_batch(matmul, plan, &shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;
    if (flips_a) {
        matmul->flipped = shared_reserve(plan, tensor_bytes(a));
        plan->phases[PHASE_FLIP].items = 1;
    }
    plan->thread_bytes = matmul->right.columns * sizeof(float);
    plan->phases[PHASE_ADD] = (OpPhase){.items = matmul->rows, .cost = matmul->right.columns};
    return true;
}

static void multiply(const BatchedMatmul *matmul, const OpPlan *plan, const OpWork *work)
{
    const float *left =
        plan->phases[PHASE_FLIP].items ? shared_at(plan, matmul->flipped) : plan->in[0]->data;
    const size_t items = plan->phases[PHASE_MULTIPLY].items / shape_count(&matmul->batch);
    Matmul job = rhs_matmul(&matmul->right, plan, matmul->rows);
    void (*multiply_items)(const Kernels *, const Matmul *, size_t, size_t) =
        plan->node->op == &op_integer_matmul ? matmul_int32 : matmul_items;
    for (size_t item = work->begin; item < work->end;) {
        const size_t index = item / items;
        const size_t end = size_min(work->end, (index + 1) * items);
        job.a = left + broadcast_index(&matmul->left_batch, &matmul->batch, index) * job.rows *
                           job.a_stride;
        job.b = rhs_matrix(&matmul->right, plan,
                           broadcast_index(&matmul->right_batch, &matmul->batch, index));
        job.out = (float *)plan->out[0]->data + index * job.rows * job.out_stride;
        multiply_items(plan->kernels, &job, item - index * items, end - index * items);
        item = end;
    }
}

static void pack_and_multiply(const BatchedMatmul *matmul, const OpPlan *plan, const OpWork *work)
{
    Matmul job = rhs_matmul(&matmul->right, plan, matmul->rows);
    const size_t columns = job.b.columns;
    const size_t panels = packed_panels(&job.b);
    job.b.data = work->scratch;
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t index = item / panels;
        const size_t column = item % panels * job.b.width;
        const size_t left = broadcast_index(&matmul->left_batch, &matmul->batch, index);
        job.a = floats_of(plan->in[0]) + left * job.rows * job.a_stride;
        job.b.columns = size_min(job.b.width, columns - column);
        job.out = (float *)plan->out[0]->data + index * job.rows * columns + column;
        plan->kernels->pack_rows(
            &job.b, floats_of(plan->in[1]) + index * job.b.depth * columns + column, columns);
        plan->kernels->matmul(&job, 0, 1);
    }
}

static void multiply_small(const BatchedMatmul *matmul, const OpPlan *plan, const OpWork *work)
{
    const Tensor *const batches[] = {&(Tensor){.shape = matmul->left_batch},
                                     &(Tensor){.shape = matmul->right_batch}};
    SmallProducts job = {
        .rows = matmul->rows, .depth = matmul->right.depth, .columns = matmul->right.columns};
    const size_t a_size = job.rows * job.depth;
    const size_t b_size = job.depth * job.columns;
    Walk walk;
    walk_broadcast(&walk, &matmul->batch, batches, 2);
    job.a_step = walk.axes[0].strides[0] * a_size;
    job.b_step = walk.axes[0].strides[1] * b_size;
    for (Patch patch = patch_before(&walk, work->begin, work->end); patch_next(&patch);) {
        job.count = patch.length;
        for (size_t row = 0; row < patch.rows; row++) {
            const size_t first = patch.position + row * patch.length;
            job.out = (float *)plan->out[0]->data + first * job.rows * job.columns;
            job.a = floats_of(plan->in[0]) + patch_offset(&patch, 0, row, 0) * a_size;
            job.b = floats_of(plan->in[1]) + patch_offset(&patch, 1, row, 0) * b_size;
            plan->kernels->multiply_small(&job);
        }
    }
}

static void scale_and_add(const OpPlan *plan, const OpWork *work)
{
    const Tensor *c = op_input(plan, 2);
    const float alpha = node_float(plan->node, "alpha", 1);
    const float beta = node_float(plan->node, "beta", 1);
    const size_t n = dim(plan->out[0], 1);
    for (size_t row = work->begin; row < work->end; row++) {
        float *out = (float *)plan->out[0]->data + row * n;
        plan->kernels->affine_uniform(out, out, n, alpha, 0);
        if (!c || beta == 0)
            continue;
        const float *added = broadcast_row(c, &plan->out[0]->shape, row, work->scratch);
        plan->kernels->affine_uniform(work->scratch, added, n, beta, 0);
        plan->kernels->affine(out, out, n, NULL, work->scratch);
    }
}

static void product_run(const OpPlan *plan, const OpWork *work)
{
    const MatmulState *state = OP_STATE(const MatmulState, plan);
    const Tensor *a = plan->in[0];
    if (a->dtype != DTYPE_F32)
        contraction_run(&state->contraction, plan, work);
    else if (state->matmul.packing == PACK_EACH)
        pack_and_multiply(&state->matmul, plan, work);
    else if (state->matmul.packing == PACK_NONE)
        multiply_small(&state->matmul, plan, work);
    else if (work->phase == PHASE_PACK)
        rhs_pack(&state->matmul.right, plan, plan->in[1]->data, work);
    else if (work->phase == PHASE_FLIP)
        plan->kernels->transpose(&(Transposition){shared_at(plan, state->matmul.flipped), a->data,
                                                  dim(a, 1), dim(a, 0), a->shape.dims[0],
                                                  a->shape.dims[1]});
    else if (work->phase == PHASE_MULTIPLY)
        multiply(&state->matmul, plan, work);
    else
        scale_and_add(plan, work);
}

const OpDef op_integer_matmul = {"ExactMatMul",     2, 2, 1, .configure = matmul_configure,
                                 .run = product_run};

const OpDef matmul_ops[] = {
    {"MatMul", 2, 2, 1, .needs_f32 = true, .takes_f64 = true, .configure = matmul_configure,
     .run = product_run},
    {"Gemm", 2, 3, 1, .needs_f32 = true, .configure = gemm_configure, .run = product_run},
    {0},
};
