#include "engine/ops/transformer/embedding.h"

#include "engine/kernels/smoothing.h"

static bool embedding_configure(OpPlan *plan, Error *err)
{
    const Packed *table = &((const EmbeddingParams *)plan->node->params)->table;
    const size_t rows = shape_count(&plan->in[0]->shape);
    const Shape shape = shape_matrix(rows, table->depth);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    /* In a panel, each value of a column lies in another cache line. */
    plan->phases[0] = (OpPhase){.items = rows, .cost = table->depth * (table->width > 1 ? 16 : 1)};
    return op_require_dtype(plan->in[0], "the ids", DTYPE_I32, err);
}

static void embedding_run(const OpPlan *plan, const OpWork *work)
{
    const EmbeddingParams *params = plan->node->params;
    const Packed *table = &params->table;
    const int32_t *ids = plan->in[0]->data;
    const float *addend = op_input(plan, 1) ? plan->in[1]->data : NULL;
    for (size_t row = work->begin; row < work->end; row++) {
        if (ids[row] < 0 || (size_t)ids[row] >= table->columns) {
            error_format(work->err, ERR_INVALID, "id %d is out of range for a table of %zu rows",
                         ids[row], table->columns);
            return;
        }
        float *out = (float *)plan->out[0]->data + row * table->depth;
        smoothed_read_column(plan->kernels, table, &params->smoothing, (size_t)ids[row], out);
        if (params->scale != 1)
            plan->kernels->affine_uniform(out, out, table->depth, params->scale, 0);
        if (addend)
            plan->kernels->affine(out, out, table->depth, NULL, addend + row * table->depth);
    }
}

const OpDef op_embedding = {"Embedding",         1, 2, 1, .configure = embedding_configure,
                            .run = embedding_run};
