/* Tree ensembles, in the older two forms and the newer one. */
#include <string.h>

#include "engine/ops/general/numbers.h"
#include "engine/ops/ml/forest.h"
#include "engine/ops/ml/scoring.h"
#include "engine/tensor/element.h"

enum {
    MOST_TARGETS = 1 << 20,
    MOST_BLOCK_ROWS = 256,
    BLOCK_BYTES = 128 * 1024, /* of rows that go through the trees together */
    STEP_COST = 4,
};

/* Of two classes, exporters mostly score only one, and leave it to the reader what that means. */
typedef enum {
    SCORES_ALL,
    SCORES_PROBABILITY, /* of the second class */
    SCORES_MARGIN,      /* in favour of it */
} Scored;

typedef struct {
    Forest forest;
    Scoring scoring;
    Scored scored;
    double *bases; /* one for each target */
} Ensemble;

static bool is_newer_form(const Node *node)
{
    return strcmp(node->op->name, ML "TreeEnsemble") == 0;
}

static bool read_aggregate(const Node *node, Aggregate *out, Error *err)
{
    static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const Aggregate named[] = {AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN,
                                      AGGREGATE_MAX};
    int choice;
    if (!node_choice(node, "aggregate_function", names, &choice, err))
        return false;
    const int64_t aggregate = node_int(node, "aggregate_function", named[choice]);
    *out = (Aggregate)aggregate;
    return (aggregate >= AGGREGATE_AVERAGE && aggregate <= AGGREGATE_MAX) ||
           error_set(err, ERR_UNSUPPORTED, "its aggregate_function is unknown");
}

static Scored find_scored(const Ensemble *ensemble, const ForestSource *source)
{
    if (list_length(ensemble->scoring.labels) != 2)
        return SCORES_ALL;
    bool is_margin = ensemble->scoring.transform == TRANSFORM_LOGISTIC;
    for (size_t i = 0; i < source->vote_count; i++) {
        if (source->votes[i].target != source->votes[0].target)
            return SCORES_ALL;
        is_margin |= source->votes[i].weight < 0;
    }
    return is_margin ? SCORES_MARGIN : SCORES_PROBABILITY;
}

/* A lone score becomes target 0, whichever class the file gives it to. */
static bool read_targets(const Node *node, ForestSource *source, Ensemble *ensemble, Arena *arena,
                         Error *err)
{
    const Tensor *bases = NODE_LIST(node, "base_values", "base_values_as_tensor");
    const size_t width = ensemble->scoring.width;
    if (bases && (!dtype_is_float(bases->dtype) || list_length(bases) > width))
        return error_set(err, ERR_BAD_MODEL, "base_values must have a number for each target");
    ensemble->bases = arena_alloc(arena, width, sizeof *ensemble->bases, err);
    if (!ensemble->bases)
        return false;
    for (size_t i = 0; i < list_length(bases); i++)
        ensemble->bases[i] = (double)tensor_element(bases, i);

    ensemble->scored = find_scored(ensemble, source);
    ensemble->forest.targets = ensemble->scored == SCORES_ALL ? width : 1;
    if (ensemble->scored != SCORES_ALL && source->vote_count > 0 && list_length(bases) == 2)
        ensemble->bases[0] = ensemble->bases[source->votes[0].target];
    for (size_t i = 0; ensemble->scored != SCORES_ALL && i < source->vote_count; i++)
        source->votes[i].target = 0;
    return true;
}

static bool prepare(Node *node, const Tensor *const *constants, const Packer *packer, Error *err)
{
    (void)constants;
    Ensemble *ensemble = node_add_params(node, packer, sizeof *ensemble, err);
    if (!ensemble || !scoring_read(node, &ensemble->scoring, err) ||
        !read_aggregate(node, &ensemble->forest.aggregate, err))
        return false;
    const int64_t targets = ensemble->scoring.labels
                                ? (int64_t)list_length(ensemble->scoring.labels)
                                : node_int(node, "n_targets", 1);
    if (targets < 1 || targets > MOST_TARGETS)
        return error_set(err, ERR_BAD_MODEL, "it must have from 1 to %d targets", MOST_TARGETS);
    ensemble->scoring.width = (size_t)targets;

    ForestSource source = {0};
    const bool ok = forest_source_read(node, (size_t)targets, &source, err) &&
                    read_targets(node, &source, ensemble, packer->arena, err) &&
                    forest_lay_out(&source, &ensemble->forest, packer->arena, err);
    forest_source_free(&source);
    return ok;
}

static bool configure(OpPlan *plan, Error *err)
{
    const Ensemble *ensemble = plan->node->params;
    const Forest *forest = &ensemble->forest;
    const Tensor *x = plan->in[0];
    const bool keeps_doubles = x->dtype == DTYPE_F64 && is_newer_form(plan->node);
    if (!op_require_rows(x, forest->least_features, SIZE_MAX, err) ||
        !scoring_describe(plan, &ensemble->scoring, keeps_doubles ? DTYPE_F64 : DTYPE_F32, err))
        return false;

    const size_t rows = row_shape(x).rows;
    const size_t score_bytes = ensemble->scoring.width * (sizeof(double) + sizeof(float));
    const size_t row_bytes = forest_scratch_bytes(forest, SIEVE_ROWS) / SIEVE_ROWS + score_bytes;
    const size_t most_rows = size_min(divide_up(BLOCK_BYTES, row_bytes), MOST_BLOCK_ROWS);
    const size_t blocks = round_up(divide_up(rows, most_rows), plan->threads);
    const size_t block_rows = *OP_STATE(size_t, plan) = blocks ? divide_up(rows, blocks) : 1;
    plan->thread_bytes = forest_scratch_bytes(forest, block_rows) + block_rows * score_bytes;
    plan->phases[0] =
        (OpPhase){divide_up(rows, block_rows), block_rows * forest->steps * STEP_COST};
    return true;
}

/* Writes one row's scores, before their transform, and gives its class. */
static size_t score_row(const Ensemble *ensemble, const double *totals, float *scores)
{
    for (size_t i = 0; i < ensemble->forest.targets; i++)
        scores[i] = (float)totals[i];
    if (ensemble->scored == SCORES_ALL)
        return best_score(scores, ensemble->scoring.width);
    const bool is_margin = ensemble->scored == SCORES_MARGIN;
    scores[1] = scores[0];
    scores[0] = is_margin ? -scores[1] : 1 - scores[1];
    return scores[1] > (is_margin ? 0 : 0.5F);
}

static void run_block(const OpPlan *plan, size_t first, size_t rows, void *scratch)
{
    const Ensemble *ensemble = plan->node->params;
    const Scoring *scoring = &ensemble->scoring;
    const size_t targets = ensemble->forest.targets;
    double *totals = scratch;
    float *scores = (float *)(totals + rows * targets);
    forest_total(plan->kernels, &ensemble->forest, plan->in[0], first, rows,
                 scores + rows * scoring->width, totals);
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < targets; i++)
            totals[row * targets + i] += ensemble->bases[i];
        const size_t class =
            score_row(ensemble, totals + row * targets, scores + row * scoring->width);
        if (scoring->labels)
            scoring_put_label(plan, scoring, first + row, class);
    }
    const Tensor *out = op_output(plan, 0);
    if (out && out->dtype == DTYPE_F64 && scoring->transform == TRANSFORM_NONE)
        memcpy(tensor_at(out, first * targets), totals, rows * targets * sizeof *totals);
    else
        scoring_put_scores(plan, scoring, first, rows, scores);
}

static void run(const OpPlan *plan, const OpWork *work)
{
    const size_t block_rows = *OP_STATE(const size_t, plan);
    const size_t rows = row_shape(plan->in[0]).rows;
    for (size_t block = work->begin; block < work->end; block++)
        run_block(plan, block * block_rows, size_min(block_rows, rows - block * block_rows),
                  work->scratch);
}

#define ENSEMBLE .prepare = prepare, .configure = configure, .run = run

const OpDef trees_ops[] = {
    {ML "TreeEnsemble", 1, 1, 1, ENSEMBLE, .needs_f32 = true, .takes_f64 = true},
    {ML "TreeEnsembleClassifier", 1, 1, 2, ENSEMBLE},
    {ML "TreeEnsembleRegressor", 1, 1, 1, ENSEMBLE},
    {0},
};
