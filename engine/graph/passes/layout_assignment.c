/* A ChannelsFirst node records its rank where that is known. Only then can it be delayed past a
 * node that broadcasts or names an axis. */
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

#define RANK PASS_PREFIX "rank"

static const char *const broadcasting_ops[] = {"Add", "Div",   "Max", "Min", "Mul",
                                               "Pow", "PRelu", "Sub", "Sum", NULL};
static const char *const either_way_ops[] = {"BatchNormalization", "GlobalAveragePool",
                                             "GlobalMaxPool", NULL};
static const char *const scaling_ops[] = {"Centre", "DequantizeLinear", "QuantizeLinear", NULL};

/* Whether each element of its output follows from the same one of its first input. */
static bool is_unary(const Node *node)
{
    static const char *const others[] = {"Activate", "Cast", "Clip", NULL};
    return op_is_unary(node->op) || node_is_any(node, others);
}

static const Node *moved_back(const Rewriter *rw, ValueId id)
{
    return match(rw, id, op_channels_first.name);
}

/* The rank of a value whose channels were just moved back, or 0. */
static int rank_of(const Rewriter *rw, ValueId id)
{
    const Node *move = moved_back(rw, id);
    return move ? (int)node_int(move, RANK, 0) : 0;
}

static void set_order(Rewriter *rw, Node *node, const char *name, const int64_t *axes, size_t count,
                      int rank)
{
    int64_t moved[MAX_RANK];
    for (size_t i = 0; i < count; i++)
        moved[i] = channels_first_source((int)(axes ? (axes[i] + rank) % rank : (int64_t)i), rank);
    rewrite_set_ints(rw, node, name, moved, count);
}

static bool has_one_scale(const Rewriter *rw, const Node *node)
{
    const Tensor *scale = match_constant(rw, node_input(node, 1));
    return scale && shape_count(&scale->shape) == 1;
}

/* The value with its channels last. */
static ValueId move_last(Rewriter *rw, const Node *origin, ValueId id)
{
    const Node *back = moved_back(rw, id);
    if (back)
        return back->inputs[0];
    /* Bytes are moved before they are dequantised, so that Conv can take them as they are. */
    const Node *source = match_producer(rw, id);
    if ((node_is(source, "DequantizeLinear") || node_is(source, op_centre.name)) &&
        has_one_scale(rw, source)) {
        Node moved = *source;
        const ValueId bytes = rewrite_emit(rw, origin, &op_channels_last, IDS(moved.inputs[0]));
        rewrite_set_input(rw, &moved, 0, bytes);
        return rewrite_emit_copy(rw, &moved);
    }
    size_t rank;
    const Node *transpose = match_producer(rw, id);
    const int64_t *perm = match_perm(transpose, &rank);
    if (!perm)
        return rewrite_emit(rw, origin, &op_channels_last, IDS(id));

    int64_t both[MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        both[axis] = perm[channels_last_source((int)axis, (int)rank)];
    const ValueId moved = rewrite_emit_copy(rw, transpose);
    rewrite_set_ints(rw, match_producer(rw, moved), "perm", both, rank);
    return moved;
}

/* Makes the node work with channels last in its first `count` inputs, and in its outputs. */
static void move_around(Rewriter *rw, Node *node, size_t count, int rank)
{
    for (size_t i = 0; i < count; i++)
        node->inputs[i] = move_last(rw, node, node->inputs[i]);
    const Node emitted = *node;
    rewrite_emit_now(rw, node);
    for (size_t i = 0; i < emitted.output_count; i++) {
        if (emitted.outputs[i] != NO_VALUE)
            rewrite_set_int(rw, rewrite_follow(rw, &emitted, i, &op_channels_first), RANK, rank);
    }
}

static int output_rank(const Rewriter *rw, const Node *node)
{
    const Tensor *weights =
        node->op->channels_last > 1 ? match_constant(rw, node->inputs[1]) : NULL;
    size_t axes;
    if (weights)
        return weights->shape.rank;
    if (node_ints(node, "kernel_shape", &axes) && axes > 0 && axes + 2 <= MAX_RANK &&
        (node->op->channels_last > 1 || node_is(node, "MaxPool") || node_is(node, "AveragePool")))
        return (int)axes + 2;
    return rank_of(rw, node->inputs[0]);
}

/* The rank that all inputs were moved back at, but for constants that broadcast to it; or 0. */
static int common_rank(const Rewriter *rw, const Node *node, bool broadcasts)
{
    int rank = 0;
    for (size_t i = 0; i < node->input_count && rank == 0; i++)
        rank = rank_of(rw, node->inputs[i]);
    for (size_t i = 0; i < node->input_count; i++) {
        const Tensor *constant = broadcasts ? match_constant(rw, node->inputs[i]) : NULL;
        if (constant ? constant->shape.rank > rank : rank_of(rw, node->inputs[i]) != rank)
            return 0;
    }
    return rank;
}

static void pass_broadcast(Rewriter *rw, Node *node)
{
    const int rank = common_rank(rw, node, true);
    if (rank == 0)
        return;
    for (size_t i = 0; i < node->input_count; i++) {
        const Tensor *constant = match_constant(rw, node->inputs[i]);
        if (!constant)
            continue;
        Tensor full = *constant;
        for (full.shape.rank = 0; full.shape.rank + constant->shape.rank < rank;)
            full.shape.dims[full.shape.rank++] = 1;
        shape_append(&full.shape, &constant->shape, 0, constant->shape.rank);
        node->inputs[i] = rewrite_constant(rw, &full);
    }
    move_around(rw, node, node->input_count, rank);
}

/* Renumbers the axes that the node names, if they are valid, and moves it. */
static void pass_axes(Rewriter *rw, Node *node, const char *name, const int64_t *axes, size_t count,
                      size_t inputs, int rank)
{
    bool valid = rank > 0 && count > 0 && count <= (size_t)rank;
    for (size_t i = 0; i < count && axes; i++)
        valid &= axes[i] >= -rank && axes[i] < rank;
    if (!valid)
        return;
    set_order(rw, node, name, axes, count, rank);
    if (node_is(node, "ReduceMean"))
        node->input_count = 1;
    move_around(rw, node, inputs, rank);
}

static void delay_move(Rewriter *rw, Node *node, int rank)
{
    const int64_t axis = node_int(node, "axis", node_is(node, "Concat"));
    size_t count;
    const int64_t *perm = match_perm(node, &count);
    if (is_unary(node) || (node_is_any(node, scaling_ops) && has_one_scale(rw, node))) {
        move_around(rw, node, 1, rank);
    } else if (node_is_any(node, either_way_ops)) {
        rewrite_set_int(rw, node, CHANNEL_AXIS, -1);
        move_around(rw, node, 1, rank);
    } else if (perm && count == (size_t)rank) {
        node->inputs[0] = move_last(rw, node, node->inputs[0]);
        set_order(rw, node, "perm", perm, count, rank);
    } else if (node_is(node, "Concat")) {
        pass_axes(rw, node, "axis", &axis, 1, node->input_count, common_rank(rw, node, false));
    } else if (node_is(node, "Split")) {
        pass_axes(rw, node, "axis", &axis, 1, 1, rank);
    } else if (node_is(node, "Resize") || node_is(node, "Upsample")) {
        const int64_t *axes = node_ints(node, "axes", &count);
        pass_axes(rw, node, "axes", axes, axes ? count : (size_t)rank, 1, rank);
    } else if (node_is(node, "ReduceMean") && node_int(node, "keepdims", 1) == 1) {
        const int64_t *axes = match_ints(rw, node, 1, "axes", &count);
        pass_axes(rw, node, "axes", axes, count, 1, rank);
    }
}

void assign_layouts(Rewriter *rw, Node *node)
{
    if (node->op->channels_last > 0)
        move_around(rw, node, node->op->channels_last, output_rank(rw, node));
    else if (node_is_any(node, broadcasting_ops))
        pass_broadcast(rw, node);
    else if (moved_back(rw, node_input(node, 0)))
        delay_move(rw, node, rank_of(rw, node->inputs[0]));
}
