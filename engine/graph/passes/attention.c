/* Transpose(softmax(q * k * scale + mask) * v), where q, k and v are transposed too. */
#include <math.h>
#include <string.h>

#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

enum {
    RANK = 4
};

/* Looks past a multiplication or division by a number, which it applies to *scale. */
static ValueId unscaled(const Rewriter *rw, ValueId id, float *scale)
{
    const Node *node = match_producer(rw, id);
    const bool divides = node_is(node, "Div");
    for (size_t side = divides; side < 2 && (divides || node_is(node, "Mul")); side++) {
        float number;
        if (match_scalar(rw, node->inputs[side], RANK, &number)) {
            *scale = divides ? *scale / number : *scale * number;
            return node->inputs[1 - side];
        }
    }
    return id;
}

/* Takes the permutation of a Transpose that leaves the last axis at `last` or later. */
static ValueId untransposed(const Node *transpose, size_t last, int64_t *out)
{
    size_t rank;
    const int64_t *perm = match_perm(transpose, &rank);
    if (!perm || rank != RANK || (perm[last] != RANK - 1 && perm[RANK - 1] != RANK - 1))
        return NO_VALUE;
    memcpy(out, perm, RANK * sizeof *perm);
    return transpose->inputs[0];
}

/* Looks past Where(IsNaN(x), 0, x). */
static ValueId with_nan(const Rewriter *rw, ValueId id, bool *zeroes_nan)
{
    const Node *choice = match_sole(rw, id, "Where");
    float zero;
    *zeroes_nan = choice && match_scalar(rw, choice->inputs[1], RANK, &zero) && zero == 0 &&
                  node_input(match_sole(rw, choice->inputs[0], "IsNaN"), 0) == choice->inputs[2];
    return *zeroes_nan ? choice->inputs[2] : id;
}

/* Finds q, k and the scale behind the scores. */
static bool match_scores(const Rewriter *rw, ValueId scores, FusedAttention *params,
                         ValueId *inputs)
{
    params->scale = 1;
    const Node *product = match_sole(rw, unscaled(rw, scores, &params->scale), "MatMul");
    for (size_t i = 0; i < 2 && product; i++) {
        const ValueId factor = unscaled(rw, product->inputs[i], &params->scale);
        inputs[i] = untransposed(match_producer(rw, factor), RANK - 1 - i, params->perms[i]);
    }
    return product && inputs[0] != NO_VALUE && inputs[1] != NO_VALUE && isnormal(params->scale);
}

void fuse_attention(Rewriter *rw, Node *node)
{
    FusedAttention params;
    const Node *mix = match_sole(rw, untransposed(node, RANK - 1, params.perms[3]), "MatMul");
    if (!mix)
        return;
    const ValueId weights = with_nan(rw, mix->inputs[0], &params.zeroes_nan);
    const Node *softmax = match(rw, weights, "Softmax");
    if (!softmax || match_readers(rw, weights) != (params.zeroes_nan ? 2 : 1))
        return;
    const int64_t axis = node_int(softmax, "axis", softmax->opset < 13 ? 1 : -1);
    ValueId inputs[] = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};
    inputs[2] = untransposed(match_producer(rw, mix->inputs[1]), RANK - 1, params.perms[2]);
    if ((axis != -1 && axis != RANK - 1) || inputs[2] == NO_VALUE)
        return;

    const Node *sum = match_sole(rw, softmax->inputs[0], "Add");
    bool found = !sum && match_scores(rw, softmax->inputs[0], &params, inputs);
    for (size_t side = 0; side < 2 && sum && !found; side++) {
        found = match_scores(rw, sum->inputs[side], &params, inputs);
        inputs[3] = sum->inputs[1 - side];
    }
    if (found) {
        rewrite_as(rw, node, &op_fused_attention, (Ids){inputs, COUNT_OF(inputs)});
        rewrite_set_params(rw, node, &params, sizeof params);
    }
}
