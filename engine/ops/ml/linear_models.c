/* LinearClassifier and LinearRegressor. */
#include "engine/ops/ml/row_blocks.h"

typedef struct {
    Scoring scoring;
    Packed coefficients;
    const float *intercepts; /* may be NULL */
} LinearModel;

static bool prepare(Node *node, const Tensor *const *constants, const Packer *packer, Error *err)
{
    (void)constants;
    LinearModel *model = node_add_params(node, packer, sizeof *model, err);
    if (!model || !scoring_read(node, &model->scoring, err))
        return false;
    const Tensor *labels = model->scoring.labels;
    const size_t given = list_length(NODE_LIST(node, "intercepts"));
    model->scoring.width = labels ? list_length(labels) : (size_t)node_int(node, "targets", 1);
    /* Two classes may have one score between them. */
    const size_t count = list_length(labels) == 2 && given == 1 ? 1 : model->scoring.width;
    if (given > 0)
        model->intercepts = node_require_list(node, "intercepts", DTYPE_F32, count, err);
    return (given == 0 || model->intercepts) &&
           vectors_pack(node, "coefficients", count, packer, &model->coefficients, err);
}

static bool configure(OpPlan *plan, Error *err)
{
    const LinearModel *model = plan->node->params;
    return blocks_configure(plan, &model->scoring, &model->coefficients, model->scoring.width, err);
}

static void score_block(const OpPlan *plan, const RowBlock *block)
{
    const LinearModel *model = plan->node->params;
    const Scoring *scoring = &model->scoring;
    const bool has_one_score = model->coefficients.columns < scoring->width;
    block_multiply(plan, block, &model->coefficients, model->intercepts,
                   block->spare + has_one_score, scoring->width);
    for (size_t row = 0; scoring->labels && row < block->rows; row++) {
        float *scores = block->spare + row * scoring->width;
        if (has_one_score)
            scores[0] = scoring->transform == TRANSFORM_NONE ? 1 - scores[1] : -scores[1];
        scoring_put_label(plan, scoring, block->first + row,
                          has_one_score ? scores[1] > 0 : best_score(scores, scoring->width));
    }
    scoring_put_scores(plan, scoring, block->first, block->rows, block->spare);
}

static void run(const OpPlan *plan, const OpWork *work)
{
    blocks_run(plan, work, score_block);
}

const OpDef linear_models_ops[] = {
    {ML "LinearClassifier", 1, 1, 2, .prepare = prepare, .configure = configure, .run = run},
    {ML "LinearRegressor", 1, 1, 1, .prepare = prepare, .configure = configure, .run = run},
    {0},
};
