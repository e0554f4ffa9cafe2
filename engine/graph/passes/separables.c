#include "engine/graph/passes/passes.h"
#include "engine/ops/conv/conv_blocks.h"
#include "engine/ops/conv/separable.h"
#include "engine/ops/quant/int8.h"

enum {
    /* Larger layers have small images, and threads do better to share out their weights. */
    MOST_WEIGHTS = 64 * 1024
};

/* What a Conv of rank 2 was prepared with, if it is by this method and all of floats. */
static const ConvState *plain_conv(const Rewriter *rw, const Node *node, Method method)
{
    const ConvState *state = node_is(node, "Conv") ? node->params : NULL;
    if (!state || state->method != method || state->window.rank != 2 ||
        is_int8(state->filters.packed) || int8_output_quantization(node).dtype)
        return NULL;
    const Tensor *bias = match_constant(rw, node_input(node, INPUT_BIAS));
    const Shape vector = shape_vector(state->filters.columns);
    const bool has_usual_bias =
        bias && bias->dtype == DTYPE_F32 && shape_equal(&bias->shape, &vector);
    return has_usual_bias || node_input(node, INPUT_BIAS) == NO_VALUE ? state : NULL;
}

static bool keeps_size(const Window *window)
{
    bool keeps = true;
    for (const WindowAxis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
        keeps &= axis->stride == 1 && (window_pads_same(window) ||
                                       axis->pad_begin + axis->pad_end == window_reach(axis) - 1);
    return keeps;
}

static const Rhs *small_pointwise(const Rewriter *rw, const Node *node)
{
    const ConvState *state = plain_conv(rw, node, METHOD_PATCHES);
    return state && state->window.kernel_size == 1 && keeps_size(&state->window) &&
                   state->filters.count == 1 &&
                   state->filters.depth * state->filters.columns <= MOST_WEIGHTS
               ? &state->filters
               : NULL;
}

/* The Conv that feeds this node alone, if it has no residual. */
static const Node *feeder_of(const Rewriter *rw, const Node *node)
{
    const Node *feeder = match_sole(rw, node_input(node, 0), "Conv");
    return node_input(feeder, INPUT_RESIDUAL) == NO_VALUE ? feeder : NULL;
}

static LinearParams layer_of(Rewriter *rw, const Node *conv)
{
    const Tensor *bias = match_constant(rw, node_input(conv, INPUT_BIAS));
    LinearParams layer = {.weights = *((const ConvState *)conv->params)->filters.packed,
                          .activation = node_activation(conv)};
    if (bias) {
        layer.bias = arena_copy(&rw->graph->arena, bias->data, tensor_bytes(bias), rw->err);
        rewrite_check(rw, layer.bias);
    }
    return layer;
}

void join_separable(Rewriter *rw, Node *node)
{
    const Rhs *last = small_pointwise(rw, node);
    const Node *filter = feeder_of(rw, node);
    const ConvState *middle = plain_conv(rw, filter, METHOD_DEPTHWISE);
    if (!last || !middle || middle->filters.columns != last->depth)
        return;
    const Node *expand = feeder_of(rw, filter);
    const Rhs *first = small_pointwise(rw, expand);
    const bool expands = first && first->columns == last->depth;
    const ValueId x = (expands ? expand : filter)->inputs[0];
    const ValueId residual = node_input(node, INPUT_RESIDUAL);
    if (residual != NO_VALUE && (residual != x || !keeps_size(&middle->window) ||
                                 (expands ? first->depth : last->depth) != last->columns))
        return;

    Separable params = {.filter = layer_of(rw, filter),
                        .project = layer_of(rw, node),
                        .window = middle->window,
                        .adds_input = residual != NO_VALUE};
    if (expands)
        params.expand = layer_of(rw, expand);
    rewrite_as(rw, node, &op_separable, IDS(x));
    rewrite_set_params(rw, node, &params, sizeof params);
}
