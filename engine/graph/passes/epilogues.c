#include <math.h>

#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

/* The node that computes the value, if it has that many readers and can still take an epilogue. */
static const Node *open_layer(const Rewriter *rw, ValueId id, size_t readers)
{
    static const char *const layers[] = {"Conv", "Dense", "BatchNormalization", NULL};
    const Node *layer = match_producer(rw, id);
    return node_is_any(layer, layers) && match_readers(rw, id) == readers &&
                   node_activation(layer) == ACTIVATION_NONE
               ? layer
               : NULL;
}

static bool has_bound(const Rewriter *rw, const Node *clip, size_t input, const char *name,
                      float bound)
{
    float value = node_float(clip, name, NAN);
    if (clip->opset >= 11 && !match_scalar(rw, node_input(clip, input), 0, &value))
        return false;
    return value == bound;
}

/* What a node does to its first input. */
static Activation activation_of(const Rewriter *rw, const Node *node)
{
    static const struct {
        const char *op;
        Activation activation;
    } plain[] = {{"Relu", ACTIVATION_RELU},
                 {"Sigmoid", ACTIVATION_SIGMOID},
                 {"Tanh", ACTIVATION_TANH},
                 {"HardSwish", ACTIVATION_HARD_SWISH}};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (node_is(node, plain[i].op))
            return plain[i].activation;
    }
    if (node_is(node, "Gelu"))
        return *node_text(node, "approximate", "none") == 't' ? ACTIVATION_GELU_TANH
                                                              : ACTIVATION_GELU;
    if (node_is(node, "Clip") && has_bound(rw, node, 1, "min", 0) &&
        has_bound(rw, node, 2, "max", 6))
        return ACTIVATION_RELU6;
    return node->op == &op_activate ? node_activation(node) : ACTIVATION_NONE;
}

/* The activation that is x * gate. */
static Activation gated_activation(const Rewriter *rw, ValueId x, ValueId gate)
{
    if (node_input(match_sole(rw, gate, "Sigmoid"), 0) == x)
        return ACTIVATION_SILU;
    const Node *hard = match_sole(rw, gate, "HardSigmoid");
    if (node_input(hard, 0) == x && node_float(hard, "alpha", 0) == 1.0F / 6 &&
        node_float(hard, "beta", 0.5F) == 0.5F)
        return ACTIVATION_HARD_SWISH;
    return ACTIVATION_NONE;
}

static bool absorb_activation(Rewriter *rw, Node *node, const Node *layer, Activation activation)
{
    if (!layer || activation == ACTIVATION_NONE)
        return false;
    rewrite_absorb(rw, node, layer);
    rewrite_set_int(rw, node, FUSED_ACTIVATION, activation);
    return true;
}

static bool absorb_residual(Rewriter *rw, Node *node, const Node *layer, ValueId residual)
{
    if (!layer || node_is(layer, "BatchNormalization") ||
        node_input(layer, INPUT_RESIDUAL) != NO_VALUE)
        return false;
    rewrite_absorb(rw, node, layer);
    rewrite_set_input(rw, node, INPUT_RESIDUAL, residual);
    return true;
}

void fuse_epilogues(Rewriter *rw, Node *node)
{
    if (absorb_activation(rw, node, open_layer(rw, node_input(node, 0), 1),
                          activation_of(rw, node)))
        return;
    const bool adds = node_is(node, "Add");
    for (size_t side = 0; side < 2 && (adds || node_is(node, "Mul")); side++) {
        const ValueId x = node->inputs[side];
        const ValueId other = node->inputs[1 - side];
        if (adds
                ? absorb_residual(rw, node, open_layer(rw, x, 1), other)
                : absorb_activation(rw, node, open_layer(rw, x, 2), gated_activation(rw, x, other)))
            return;
    }
}

void join_projections(Rewriter *rw, Node *node)
{
    enum {
        MOST_DISTANCE = 64 /* in nodes: each output is held from the first projection on */
    };
    const Graph *graph = rw->graph;
    for (size_t back = 1; back <= size_min(graph->node_count, MOST_DISTANCE); back++) {
        Node *earlier = &graph->nodes[graph->node_count - back];
        if (node->op != &op_dense || earlier->op != &op_dense ||
            earlier->inputs[0] != node->inputs[0] || !dense_join(earlier, node))
            continue;
        rewrite_add_output(rw, earlier, node->outputs[0]);
        node->op = NULL;
        return;
    }
}
