#include "engine/ops/ml/row_blocks.h"

#include "engine/ops/general/numbers.h"

enum {
    MOST_BLOCK_ROWS = 192,
    BLOCK_FLOATS = 32 * 1024,
};

bool vectors_pack(const Node *node, const char *name, size_t count, const Packer *packer,
                  Packed *out, Error *err)
{
    size_t size;
    const float *values = node_list(node, name, DTYPE_F32, &size);
    if (size == 0 || count == 0 || size % count != 0)
        return error_set(err, ERR_BAD_MODEL, "%s must hold %zu vectors, but has %zu numbers", name,
                         count, size);
    const MatrixView view = {.data = values,
                             .dtype = DTYPE_F32,
                             .depth = size / count,
                             .columns = count,
                             .depth_stride = 1,
                             .column_stride = size / count};
    Packer exact = *packer;
    exact.int8 = false;
    return weights_pack(&exact, &view, 1, packer->kernels->panel_width, out, err);
}

bool blocks_configure(OpPlan *plan, const Scoring *scoring, const Packed *vectors, size_t floats,
                      Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_rows(x, vectors->depth, vectors->depth, err) ||
        !scoring_describe(plan, scoring, DTYPE_F32, err))
        return false;
    const size_t rows = row_shape(x).rows;
    const size_t row_floats = vectors->depth + floats;
    const size_t fitting = size_max(BLOCK_FLOATS / row_floats, plan->kernels->tile_rows);
    const size_t block_rows = size_max(size_min(size_min(fitting, MOST_BLOCK_ROWS), rows), 1);
    *OP_STATE(size_t, plan) = block_rows;
    plan->thread_bytes = block_rows * row_floats * sizeof(float);
    plan->phases[0] = (OpPhase){divide_up(rows, block_rows),
                                block_rows * (vectors->depth + 16) * vectors->columns};
    op_count_product(plan, rows, vectors);
    return true;
}

void blocks_run(const OpPlan *plan, const OpWork *work, BlockScorer *score)
{
    const Tensor *x = plan->in[0];
    const RowShape shape = row_shape(x);
    const size_t block_rows = *OP_STATE(const size_t, plan);
    float *converted = work->scratch;
    for (size_t i = work->begin; i < work->end; i++) {
        RowBlock block = {.first = i * block_rows,
                          .spare = converted + block_rows * shape.features};
        block.rows = size_min(block_rows, shape.rows - block.first);
        const void *given = tensor_at(x, block.first * shape.features);
        if (x->dtype != DTYPE_F32)
            numbers_convert(plan->kernels, converted, DTYPE_F32, given, x->dtype,
                            block.rows * shape.features);
        block.features = x->dtype == DTYPE_F32 ? given : converted;
        score(plan, &block);
    }
}

void block_multiply(const OpPlan *plan, const RowBlock *block, const Packed *vectors,
                    const float *bias, float *out, size_t stride)
{
    const Matmul product = {.a = block->features,
                            .a_stride = vectors->depth,
                            .rows = block->rows,
                            .b = *vectors,
                            .out = out,
                            .out_stride = stride,
                            .bias = bias};
    plan->kernels->matmul(&product, 0, packed_panels(vectors));
}
