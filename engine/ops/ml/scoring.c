#include "engine/ops/ml/scoring.h"

#include <math.h>
#include <string.h>

#include "engine/ops/general/numbers.h"

const Tensor *node_keys(const Node *node)
{
    const Tensor *labels = NODE_LIST(node, "classlabels_strings", "classlabels_int64s",
                                     "classlabels_ints", "string_vocabulary", "int64_vocabulary");
    return labels && (labels->dtype == DTYPE_BYTES || labels->dtype == DTYPE_I64) ? labels : NULL;
}

bool scoring_read(const Node *node, Scoring *out, Error *err)
{
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    int named;
    if (!node_choice(node, "post_transform", names, &named, err))
        return false;
    const int64_t transform = node_int(node, "post_transform", named);
    if (transform < TRANSFORM_NONE || transform > TRANSFORM_PROBIT)
        return error_set(err, ERR_UNSUPPORTED, "its post_transform is unknown");
    const bool classifies = node->op->max_outputs == 2;
    *out = (Scoring){(Transform)transform, classifies ? node_keys(node) : NULL, 0};
    return !classifies || out->labels || error_set(err, ERR_BAD_MODEL, "it has no class labels");
}

static Tensor *scores_output(const OpPlan *plan, const Scoring *scoring)
{
    return op_output(plan, scoring->labels ? 1 : 0);
}

bool scoring_describe(const OpPlan *plan, const Scoring *scoring, DType dtype, Error *err)
{
    const size_t rows = row_shape(plan->in[0]).rows;
    const Shape labels = shape_vector(rows);
    const Shape scores = shape_matrix(rows, scoring->width);
    return op_describe(scores_output(plan, scoring), dtype, &scores, err) &&
           (!scoring->labels ||
            op_describe(op_output(plan, 0), scoring->labels->dtype, &labels, err));
}

void scoring_put_label(const OpPlan *plan, const Scoring *scoring, size_t row, size_t class)
{
    const Tensor *out = op_output(plan, 0);
    if (out && out->dtype == DTYPE_I64)
        ((int64_t *)out->data)[row] = ((const int64_t *)scoring->labels->data)[class];
    else if (out)
        ((Bytes *)out->data)[row] = ((const Bytes *)scoring->labels->data)[class];
}

size_t best_score(const float *scores, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

/* By Winitzki's approximation of the inverse of erf, which ONNX's reference has too. */
static float probit(float p)
{
    const double a = 0.147;
    const double x = 2.0 * p - 1;
    const double logarithm = log((1 - x) * (1 + x));
    const double middle = 2 / (M_PI * a) + logarithm / 2;
    return (float)copysign(sqrt(2 * (sqrt(middle * middle - logarithm / a) - middle)), x);
}

/* Rows are short, so the exponentials of all of them are taken at once. */
static void softmax_rows(const Kernels *kernels, float *scores, size_t rows, size_t width,
                         bool skips_zeros)
{
    float *const end = scores + rows * width;
    for (float *row = scores; row < end; row += width) {
        for (size_t i = 0; skips_zeros && i < width; i++)
            row[i] = fabsf(row[i]) > 1e-7F ? row[i] : -INFINITY;
        const float most = row[best_score(row, width)];
        for (size_t i = 0; i < width; i++)
            row[i] = row[i] == most ? 0 : row[i] - most;
    }
    kernels->activate(scores, scores, rows * width, ACTIVATION_EXP);
    for (float *row = scores; row < end; row += width) {
        float total = 0;
        for (size_t i = 0; i < width; i++)
            total += row[i];
        for (size_t i = 0; i < width; i++)
            row[i] /= total;
    }
}

void scoring_put_scores(const OpPlan *plan, const Scoring *scoring, size_t first, size_t rows,
                        float *scores)
{
    const Tensor *out = scores_output(plan, scoring);
    const Transform transform = scoring->transform;
    const size_t count = rows * scoring->width;
    if (!out)
        return;
    if (transform == TRANSFORM_LOGISTIC)
        plan->kernels->activate(scores, scores, count, ACTIVATION_SIGMOID);
    /* A lone score has nothing to share with. */
    if ((transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO) &&
        scoring->width > 1)
        softmax_rows(plan->kernels, scores, rows, scoring->width,
                     transform == TRANSFORM_SOFTMAX_ZERO);
    for (size_t i = 0; transform == TRANSFORM_PROBIT && i < count; i++)
        scores[i] = probit(scores[i]);
    numbers_convert(plan->kernels, tensor_at(out, first * scoring->width), out->dtype, scores,
                    DTYPE_F32, count);
}
