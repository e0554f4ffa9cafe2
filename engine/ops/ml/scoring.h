/* How trees, linear models and SVMs end. A classifier's outputs are labels and scores, and a
 * regressor's only scores. */
#pragma once

#include "engine/ops/ml/rows.h"

/* TreeEnsemble names these by number. */
typedef enum {
    TRANSFORM_NONE = 0,
    TRANSFORM_SOFTMAX = 1,
    TRANSFORM_LOGISTIC = 2,
    TRANSFORM_SOFTMAX_ZERO = 3,
    TRANSFORM_PROBIT = 4,
} Transform;

typedef struct {
    Transform transform;
    const Tensor *labels; /* INT64 or BYTES; NULL in a regressor */
    size_t width;         /* scores in a row; the operator sets it */
} Scoring;

/* The labels of a classifier, or the keys of a map: INT64 or BYTES, or NULL. */
const Tensor *node_keys(const Node *node);

bool scoring_read(const Node *node, Scoring *out, Error *err);

/* Describes the outputs, for the rows of the first input. */
bool scoring_describe(const OpPlan *plan, const Scoring *scoring, DType dtype, Error *err);

void scoring_put_label(const OpPlan *plan, const Scoring *scoring, size_t row, size_t class);

/* Transforms `rows` rows of scores in place, and writes them from row `first` on. */
void scoring_put_scores(const OpPlan *plan, const Scoring *scoring, size_t first, size_t rows,
                        float *scores);

/* The first, among equals. */
size_t best_score(const float *scores, size_t count);
