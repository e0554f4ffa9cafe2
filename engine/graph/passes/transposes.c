#include "engine/graph/passes/passes.h"

/* Whether the value is shape[start:end] of `x`, where x has this rank. */
static bool is_part_of_shape(const Rewriter *rw, ValueId id, ValueId x, int64_t rank, int64_t start,
                             int64_t end)
{
    const Node *slice = match(rw, id, "Slice");
    const Node *shape = match(rw, node_input(slice, 0), "Shape");
    if (!shape || shape->inputs[0] != x || slice->input_count != 3 ||
        node_int(shape, "start", 0) != 0 || node_attribute(shape, "end"))
        return false;
    return match_one_int(rw, slice->inputs[1], start == 0 ? INT64_MIN : start - rank) &&
           match_one_int(rw, slice->inputs[2], end == rank ? INT64_MAX : end - rank);
}

static const Node *three_part_shape(const Rewriter *rw, const Node *reshape)
{
    const Node *parts = match(rw, node_input(reshape, 1), "Concat");
    return parts && parts->input_count == 3 ? parts : NULL;
}

/* torch.export swaps the last two axes of x by way of rank 3:
 * x.reshape(-1, s[-2], s[-1]).transpose(0, 2, 1).reshape(*s[:-2], s[-1], s[-2]). */
static void shorten_swap(Rewriter *rw, Node *node)
{
    const Node *swap = match(rw, node->inputs[0], "Transpose");
    const Node *flatten = match(rw, node_input(swap, 0), "Reshape");
    const Node *flat = three_part_shape(rw, flatten);
    const Node *full = three_part_shape(rw, node);
    const ValueId x = node_input(flatten, 0);
    size_t three;
    size_t count;
    const int64_t *perm = match_perm(swap, &three);
    if (!flat || !full || !perm || three != 3 || perm[0] != 0 || perm[1] != 2 ||
        !match_perm(match_producer(rw, x), &count) || count < 3)
        return;
    const int64_t rank = (int64_t)count;
    if (!match_one_int(rw, flat->inputs[0], -1) ||
        !is_part_of_shape(rw, full->inputs[0], x, rank, 0, rank - 2) ||
        !is_part_of_shape(rw, full->inputs[1], x, rank, rank - 1, rank) ||
        !is_part_of_shape(rw, full->inputs[2], x, rank, rank - 2, rank - 1) ||
        flat->inputs[1] != full->inputs[2] || flat->inputs[2] != full->inputs[1])
        return;

    int64_t swapped[MAX_RANK];
    for (int64_t axis = 0; axis < rank; axis++)
        swapped[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    rewrite_as(rw, node, op_find("Transpose"), IDS(x));
    rewrite_set_ints(rw, node, "perm", swapped, count);
}

void simplify_transposes(Rewriter *rw, Node *node)
{
    if (node_is(node, "Reshape"))
        shorten_swap(rw, node);

    const Node *earlier = match_producer(rw, node_input(node, 0));
    size_t rank;
    size_t earlier_rank;
    const int64_t *outer = match_perm(node, &rank);
    const int64_t *inner = match_perm(earlier, &earlier_rank);
    if (!outer || !inner || rank != earlier_rank)
        return;
    int64_t both[MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        both[axis] = inner[outer[axis]];
    node->inputs[0] = earlier->inputs[0];
    rewrite_set_ints(rw, node, "perm", both, rank);
}
