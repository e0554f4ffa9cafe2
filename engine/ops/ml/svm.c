/* Support vector machines, as libsvm trains them. */
#include <math.h>
#include <string.h>

#include "engine/ops/ml/row_blocks.h"

enum {
    MOST_CLASSES = 1024, /* each pair of them has a score */
    MOST_COUPLING_ROUNDS = 100,
};

typedef enum {
    KERNEL_LINEAR,
    KERNEL_POLYNOMIAL,
    KERNEL_RADIAL,
    KERNEL_SIGMOID,
} KernelType;

typedef struct {
    Scoring scoring;
    KernelType kernel;
    float gamma;
    float offset;
    float degree;

    /* Without support vectors it is a linear model, and these are its coefficients. */
    Packed vectors;
    const float *by_feature;   /* the same as [features, vectors], for distances */
    const float *coefficients; /* [classes - 1, vectors]; NULL in a linear model */
    const float *rho;

    size_t classes;
    size_t *starts; /* of each class's vectors, and their end */
    const float
        *slopes; /* of Platt's sigmoid for each pair of classes; NULL for no probabilities */
    const float *shifts;
    bool is_one_class;
} Svm;

static size_t count_pairs(size_t classes)
{
    return classes * (classes - 1) / 2;
}

static bool read_support(const Node *node, size_t count, const Packer *packer, Svm *svm, Error *err)
{
    static const char *const kernels[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    int kernel;
    size_t size;
    const float *given = node_list(node, "kernel_params", DTYPE_F32, &size);
    if (!node_choice(node, "kernel_type", kernels, &kernel, err) ||
        !vectors_pack(node, "support_vectors", count, packer, &svm->vectors, err))
        return false;
    svm->kernel = (KernelType)kernel;
    svm->gamma = size > 0 ? given[0] : 0;
    svm->offset = size > 1 ? given[1] : 0;
    svm->degree = size > 2 ? given[2] : 0;
    if (svm->kernel != KERNEL_RADIAL)
        return true;

    const float *vectors = node_list(node, "support_vectors", DTYPE_F32, &size);
    float *by_feature = arena_alloc(packer->arena, size, sizeof *by_feature, err);
    for (size_t i = 0; by_feature && i < size; i++)
        by_feature[i % svm->vectors.depth * count + i / svm->vectors.depth] = vectors[i];
    svm->by_feature = by_feature;
    return by_feature != NULL;
}

static bool read_linear(const Node *node, const Packer *packer, Svm *svm, Error *err)
{
    size_t count;
    svm->rho = node_list(node, "rho", DTYPE_F32, &count);
    return (count > 0 || error_set(err, ERR_BAD_MODEL, "it has no rho")) &&
           vectors_pack(node, "coefficients", svm->scoring.width, packer, &svm->vectors, err);
}

static bool prepare_regressor(Node *node, const Tensor *const *constants, const Packer *packer,
                              Error *err)
{
    (void)constants;
    Svm *svm = node_add_params(node, packer, sizeof *svm, err);
    if (!svm || !scoring_read(node, &svm->scoring, err))
        return false;
    svm->scoring.width = 1;
    svm->is_one_class = node_int(node, "one_class", 0) != 0;
    const size_t count = (size_t)node_int(node, "n_supports", 0);
    if (count == 0)
        return read_linear(node, packer, svm, err);
    svm->coefficients = node_require_list(node, "coefficients", DTYPE_F32, count, err);
    svm->rho = node_require_list(node, "rho", DTYPE_F32, 1, err);
    return svm->coefficients && svm->rho && read_support(node, count, packer, svm, err);
}

static bool read_classes(const Node *node, const Packer *packer, Svm *svm, Error *err)
{
    if (svm->classes < 2 || svm->classes > MOST_CLASSES)
        return error_set(err, ERR_UNSUPPORTED, "it must have from 2 to %d classes", MOST_CLASSES);
    const int64_t *sizes =
        node_require_list(node, "vectors_per_class", DTYPE_I64, svm->classes, err);
    svm->starts = arena_alloc(packer->arena, svm->classes + 1, sizeof *svm->starts, err);
    if (!sizes || !svm->starts)
        return false;
    for (size_t i = 0; i < svm->classes; i++) {
        if (sizes[i] < 0 || sizes[i] > INT32_MAX)
            return error_set(err, ERR_BAD_MODEL, "vectors_per_class is out of range");
        svm->starts[i + 1] = svm->starts[i] + (size_t)sizes[i];
    }
    return true;
}

static bool prepare_classifier(Node *node, const Tensor *const *constants, const Packer *packer,
                               Error *err)
{
    (void)constants;
    Svm *svm = node_add_params(node, packer, sizeof *svm, err);
    if (!svm || !scoring_read(node, &svm->scoring, err))
        return false;
    svm->classes = svm->scoring.width = list_length(svm->scoring.labels);
    if (!NODE_LIST(node, "support_vectors"))
        return read_linear(node, packer, svm, err);
    if (!read_classes(node, packer, svm, err))
        return false;

    const size_t count = svm->starts[svm->classes];
    const size_t pairs = count_pairs(svm->classes);
    if (NODE_LIST(node, "prob_a")) {
        svm->slopes = node_require_list(node, "prob_a", DTYPE_F32, pairs, err);
        svm->shifts = node_require_list(node, "prob_b", DTYPE_F32, pairs, err);
        if (!svm->slopes || !svm->shifts)
            return false;
    } else {
        svm->scoring.width = size_max(pairs, 2);
    }
    svm->coefficients =
        node_require_list(node, "coefficients", DTYPE_F32, (svm->classes - 1) * count, err);
    svm->rho = node_require_list(node, "rho", DTYPE_F32, pairs, err);
    return svm->coefficients && svm->rho && read_support(node, count, packer, svm, err);
}

/* For the scores of pairs, the votes, and all that `couple` needs. */
static size_t working_floats(const Svm *svm)
{
    return svm->coefficients ? 2 * svm->classes * (svm->classes + 1) : 0;
}

static bool configure(OpPlan *plan, Error *err)
{
    const Svm *svm = plan->node->params;
    if (!blocks_configure(plan, &svm->scoring, &svm->vectors,
                          svm->vectors.columns + svm->scoring.width, err))
        return false;
    plan->thread_bytes += working_floats(svm) * sizeof(float);
    return true;
}

/* From differences, since products would lose the digits of features that are far from 0. */
static void measure_distances(const Svm *svm, const float *row, float *restrict out)
{
    const size_t count = svm->vectors.columns;
    memset(out, 0, count * sizeof *out);
    for (size_t feature = 0; feature < svm->vectors.depth; feature++) {
        const float *values = svm->by_feature + feature * count;
        const float x = row[feature];
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] += (x - values[i]) * (x - values[i]);
    }
}

/* Writes [rows, vectors]. */
static void apply_kernel(const OpPlan *plan, const Svm *svm, const RowBlock *block, float *out)
{
    const Kernels *kernels = plan->kernels;
    const size_t count = block->rows * svm->vectors.columns;
    if (svm->kernel == KERNEL_RADIAL) {
        for (size_t row = 0; row < block->rows; row++)
            measure_distances(svm, block->features + row * svm->vectors.depth,
                              out + row * svm->vectors.columns);
        kernels->affine_uniform(out, out, count, -svm->gamma, 0);
        kernels->activate(out, out, count, ACTIVATION_EXP);
        return;
    }
    block_multiply(plan, block, &svm->vectors, NULL, out, svm->vectors.columns);
    if (svm->kernel != KERNEL_LINEAR)
        kernels->affine_uniform(out, out, count, svm->gamma, svm->offset);
    if (svm->kernel == KERNEL_SIGMOID)
        kernels->activate(out, out, count, ACTIVATION_TANH);
    for (size_t i = 0; svm->kernel == KERNEL_POLYNOMIAL && i < count; i++)
        out[i] = svm->degree == 3 ? out[i] * out[i] * out[i] : powf(out[i], svm->degree);
}

static double weigh(const float *coefficients, const float *similarities, size_t first, size_t end)
{
    double sums[4] = {0};
    size_t i = first;
    for (; i + COUNT_OF(sums) <= end; i += COUNT_OF(sums)) {
        for (size_t lane = 0; lane < COUNT_OF(sums); lane++)
            sums[lane] += (double)coefficients[i + lane] * similarities[i + lane];
    }
    for (; i < end; i++)
        sums[0] += (double)coefficients[i] * similarities[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* Scores each pair of classes, and gives the class that wins the most pairs. */
static size_t hold_vote(const Svm *svm, const float *similarities, float *margins, float *votes)
{
    const size_t count = svm->vectors.columns;
    const size_t *starts = svm->starts;
    memset(votes, 0, svm->classes * sizeof *votes);
    for (size_t a = 0, pair = 0; a < svm->classes; a++) {
        for (size_t b = a + 1; b < svm->classes; b++, pair++) {
            const double margin =
                weigh(svm->coefficients + (b - 1) * count, similarities, starts[a], starts[a + 1]) +
                weigh(svm->coefficients + a * count, similarities, starts[b], starts[b + 1]) +
                svm->rho[pair];
            margins[pair] = (float)margin;
            votes[margin > 0 ? a : b]++;
        }
    }
    return best_score(votes, svm->classes);
}

/* The matrix Q of Wu, Lin and Weng (2004), "Probability estimates for multi-class classification
 * by pairwise coupling". */
static void weigh_pairs(const Svm *svm, const float *margins, float *q)
{
    const float least = 1e-7F;
    const size_t n = svm->classes;
    memset(q, 0, n * n * sizeof *q);
    for (size_t a = 0, pair = 0; a < n; a++) {
        for (size_t b = a + 1; b < n; b++, pair++) {
            const float chance =
                1 / (1 + expf(margins[pair] * svm->slopes[pair] + svm->shifts[pair]));
            const float wins = fminf(fmaxf(chance, least), 1 - least);
            const float loses = 1 - wins;
            q[a * n + a] += loses * loses;
            q[b * n + b] += wins * wins;
            q[a * n + b] = q[b * n + a] = -wins * loses;
        }
    }
}

/* Their second method: lowers p'Qp one class at a time. It stops as early as libsvm does, since
 * models were judged by those probabilities. */
static void couple(const float *q, size_t n, float *p, float *gradient)
{
    for (size_t i = 0; i < n; i++)
        p[i] = 1 / (float)n;
    for (size_t round = 0; round < MOST_COUPLING_ROUNDS; round++) {
        float mean = 0;
        for (size_t i = 0; i < n; i++) {
            gradient[i] = (float)weigh(q + i * n, p, 0, n);
            mean += p[i] * gradient[i];
        }
        bool has_settled = true;
        for (size_t i = 0; i < n; i++)
            has_settled &= fabsf(gradient[i] - mean) < 0.005F / (float)n;
        if (has_settled)
            return;
        for (size_t i = 0; i < n; i++) {
            const float step = (mean - gradient[i]) / q[i * n + i];
            const float total = 1 + step;
            mean = (mean + step * (step * q[i * n + i] + 2 * gradient[i])) / (total * total);
            p[i] += step;
            for (size_t j = 0; j < n; j++) {
                gradient[j] = (gradient[j] + step * q[i * n + j]) / total;
                p[j] /= total;
            }
        }
    }
}

static size_t classify(const Svm *svm, const float *similarities, float *scores, float *working)
{
    const size_t n = svm->classes;
    float *q = working + n;
    float *margins = svm->slopes ? q + n * n : scores;
    const size_t winner = hold_vote(svm, similarities, margins, working);
    if (svm->slopes) {
        weigh_pairs(svm, margins, q);
        couple(q, n, scores, working);
    } else if (n == 2) {
        scores[1] = scores[0];
        scores[0] = -scores[1];
    }
    return winner;
}

static void score_block(const OpPlan *plan, const RowBlock *block)
{
    const Svm *svm = plan->node->params;
    const Scoring *scoring = &svm->scoring;
    const size_t count = svm->vectors.columns;
    float *all_scores = block->spare + block->rows * count;
    float *working = all_scores + block->rows * scoring->width;
    apply_kernel(plan, svm, block, block->spare);
    for (size_t row = 0; row < block->rows; row++) {
        const float *similarities = block->spare + row * count;
        float *scores = all_scores + row * scoring->width;
        size_t class = 0;
        if (!svm->coefficients) {
            plan->kernels->affine_uniform(scores, similarities, count, 1, svm->rho[0]);
            class = best_score(scores, count);
        } else if (scoring->labels) {
            class = classify(svm, similarities, scores, working);
        } else {
            *scores = (float)(weigh(svm->coefficients, similarities, 0, count) + svm->rho[0]);
        }
        if (svm->is_one_class)
            *scores = *scores > 0 ? 1 : -1;
        if (scoring->labels)
            scoring_put_label(plan, scoring, block->first + row, class);
    }
    scoring_put_scores(plan, scoring, block->first, block->rows, all_scores);
}

static void run(const OpPlan *plan, const OpWork *work)
{
    blocks_run(plan, work, score_block);
}

const OpDef svm_ops[] = {
    {ML "SVMClassifier", 1, 1, 2, .prepare = prepare_classifier, .configure = configure,
     .run = run},
    {ML "SVMRegressor", 1, 1, 1, .prepare = prepare_regressor, .configure = configure, .run = run},
    {0},
};
