/* Layer and RMS normalisation over the last axis. */
#include "engine/graph/passes/passes.h"

static ValueId before_cast(const Rewriter *rw, ValueId id)
{
    const Node *cast = match(rw, id, "Cast");
    return cast && node_int(cast, "to", 0) == ONNX_FLOAT ? cast->inputs[0] : id;
}

/* What the value is the mean of, or NO_VALUE. */
static ValueId averaged(const Rewriter *rw, ValueId id)
{
    const Node *mean = match(rw, id, "ReduceMean");
    size_t count = 0;
    const int64_t *axes = mean ? match_ints(rw, mean, 1, "axes", &count) : NULL;
    return count == 1 && *axes == -1 && node_int(mean, "keepdims", 1) == 1 ? mean->inputs[0]
                                                                           : NO_VALUE;
}

static bool is_square(const Rewriter *rw, ValueId id, ValueId x)
{
    const Node *power = match(rw, id, "Pow");
    if (!power)
        return match_beside(match(rw, id, "Mul"), x) == x;
    return (power->inputs[0] == x || before_cast(rw, power->inputs[0]) == x) &&
           (match_number(rw, power->inputs[1], 2) ||
            (match_one_int(rw, power->inputs[1], 2) &&
             match_constant(rw, power->inputs[1])->shape.rank == 0));
}

/* If `root` is sqrt(mean(x^2) + epsilon), gives epsilon. */
static ValueId epsilon_of(const Rewriter *rw, ValueId root, ValueId x)
{
    const Node *sum = match(rw, node_input(match(rw, root, "Sqrt"), 0), "Add");
    for (size_t side = 0; side < 2 && sum; side++) {
        float epsilon;
        if (match_scalar(rw, sum->inputs[side], 1, &epsilon) &&
            is_square(rw, averaged(rw, sum->inputs[1 - side]), x))
            return sum->inputs[side];
    }
    return NO_VALUE;
}

/* What the value is one over, or NO_VALUE. */
static ValueId inverted(const Rewriter *rw, ValueId id)
{
    const Node *quotient = match(rw, id, "Div");
    if (quotient && match_number(rw, quotient->inputs[0], 1))
        return quotient->inputs[1];
    return node_input(match(rw, id, "Reciprocal"), 0);
}

/* For a node that divides x by `root`. */
static bool fuse_division(Rewriter *rw, Node *node, ValueId x, ValueId root)
{
    float epsilon;
    if (!match_scalar(rw, epsilon_of(rw, root, x), 1, &epsilon))
        return false;
    const Node *difference = match(rw, x, "Sub");
    if (difference && averaged(rw, difference->inputs[1]) == difference->inputs[0])
        rewrite_as(rw, node, op_find("LayerNormalization"), IDS(difference->inputs[0]));
    else
        rewrite_as(rw, node, op_find("RMSNormalization"), IDS(x));
    rewrite_set_float(rw, node, "epsilon", epsilon);
    return true;
}

/* The norm that alone feeds this value, if it lacks the input `index` and those after it. */
static const Node *open_norm(const Rewriter *rw, ValueId id, size_t index)
{
    static const char *const norms[] = {"LayerNormalization", "RMSNormalization", NULL};
    const Node *norm = match_producer(rw, id);
    return node_is_any(norm, norms) && match_readers(rw, id) == 1 && norm->output_count == 1 &&
                   norm->input_count <= index
               ? norm
               : NULL;
}

void fuse_norms(Rewriter *rw, Node *node)
{
    if (node_is(node, "Div"))
        fuse_division(rw, node, node->inputs[0], node->inputs[1]);
    if (node_is(node, "Cast") && node_int(node, "to", 0) == ONNX_FLOAT &&
        open_norm(rw, node->inputs[0], 2))
        rewrite_absorb(rw, node, match_producer(rw, node->inputs[0]));

    const bool multiplies = node_is(node, "Mul");
    for (size_t side = 0; side < 2 && (multiplies || node_is(node, "Add")); side++) {
        const ValueId x = node->inputs[side];
        const ValueId other = node->inputs[1 - side];
        if (multiplies && fuse_division(rw, node, x, inverted(rw, other)))
            return;
        const size_t index = multiplies ? 1 : 2;
        const Node *norm = open_norm(rw, x, index);
        if (norm && match_constant(rw, other)) {
            rewrite_absorb(rw, node, norm);
            rewrite_set_input(rw, node, index, other);
            return;
        }
    }
}
