#include "engine/graph/passes/passes.h"

static bool is_zero_axis(const Rewriter *rw, const Node *unsqueeze)
{
    size_t count = 0;
    const int64_t *axes = unsqueeze ? match_ints(rw, unsqueeze, 1, "axes", &count) : NULL;
    return count == 1 && *axes == 0;
}

/* Whether the value is [x.shape[axis]]. */
static bool is_dimension(const Rewriter *rw, ValueId id, ValueId x, int axis)
{
    const Node *unsqueeze = match(rw, id, "Unsqueeze");
    const Node *gather = match(rw, node_input(unsqueeze, 0), "Gather");
    const Node *shape = match(rw, node_input(gather, 0), "Shape");
    return shape && shape->inputs[0] == x && shape->attribute_count == 0 &&
           is_zero_axis(rw, unsqueeze) && match_one_int(rw, gather->inputs[1], axis);
}

void simplify_reshapes(Rewriter *rw, Node *node)
{
    const Node *parts = match(rw, node_input(node, 1), "Concat");
    if (!node_is(node, "Reshape") || node_int(node, "allowzero", 0) != 0 || !parts ||
        parts->input_count > MAX_RANK)
        return;
    int64_t dims[MAX_RANK] = {0}; /* where 0 keeps the input's dimension */
    for (size_t axis = 0; axis < parts->input_count; axis++) {
        const Tensor *part = match_constant(rw, parts->inputs[axis]);
        if (part && part->dtype == DTYPE_I64 && shape_count(&part->shape) == 1)
            dims[axis] = *(const int64_t *)part->data;
        else if (!is_dimension(rw, parts->inputs[axis], node->inputs[0], (int)axis))
            return;
    }
    const ValueId shape =
        rewrite_constant(rw, &(Tensor){DTYPE_I64, shape_vector(parts->input_count), dims});
    rewrite_set_input(rw, node, 1, shape);
}
