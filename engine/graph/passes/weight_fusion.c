/* What can be taken into constant weights. Channels have not been moved yet. */
#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/conv/window.h"
#include "engine/ops/fused.h"
#include "engine/ops/quant/int8.h"

static const Tensor *constant_floats(const Rewriter *rw, ValueId id)
{
    const Tensor *tensor = match_constant(rw, id);
    return tensor && tensor->dtype == DTYPE_F32 && !is_empty(tensor) ? tensor : NULL;
}

/* A constant with a value for each of `count` channels, on the axis `back` from the end. */
static const float *per_channel(const Rewriter *rw, ValueId id, size_t count, int back,
                                int most_rank)
{
    const Tensor *tensor = constant_floats(rw, id);
    return tensor && shape_count(&tensor->shape) == count && tensor->shape.rank >= back &&
                   tensor->shape.rank <= most_rank && dim(tensor, -back) == count
               ? tensor->data
               : NULL;
}

static void make_dense(Rewriter *rw, Node *node)
{
    const Tensor *weights = constant_floats(rw, node->inputs[INPUT_WEIGHTS]);
    if (!weights || weights->shape.rank != 2)
        return;
    const bool is_gemm = node_is(node, "Gemm");
    const bool transposed = is_gemm && node_int(node, "transB", 0) != 0;
    const ValueId bias = node_input(node, INPUT_BIAS);
    if (is_gemm && (node_int(node, "transA", 0) != 0 || node_float(node, "alpha", 1) != 1 ||
                    node_float(node, "beta", 1) != 1 ||
                    (bias != NO_VALUE && !per_channel(rw, bias, dim(weights, !transposed), 1, 2))))
        return;
    const Attribute *scales = node_attribute(node, FUSED_WEIGHT_SCALES);
    rewrite_as(rw, node, &op_dense, IDS(node->inputs[0], node->inputs[INPUT_WEIGHTS], bias));
    if (scales)
        rewrite_set_attribute(rw, node, FUSED_WEIGHT_SCALES, &scales->value);
    if (is_gemm)
        rewrite_set_int(rw, node, "transB", transposed);
}

/* A Conv or Dense whose weights and bias are constant. */
typedef struct {
    Node node;
    size_t channels;
    bool by_rows;   /* each channel's weights lie together */
    int back;       /* the channels' axis in the output, counted from the end */
    int least_rank; /* of the output */
} Layer;

static bool match_layer(const Rewriter *rw, ValueId id, Layer *layer)
{
    const Node *conv = match_sole(rw, id, "Conv");
    const Node *node = conv ? conv : match_sole(rw, id, "Dense");
    const Tensor *weights = constant_floats(rw, node_input(node, INPUT_WEIGHTS));
    if (!weights || weights->shape.rank < 2)
        return false;
    *layer =
        (Layer){.node = *node,
                .by_rows = conv || node_int(node, "transB", 0) != 0,
                .back = weights->shape.rank - 1,
                .least_rank = conv || node_attribute(node, "transB") ? weights->shape.rank : 1};
    layer->channels = dim(weights, layer->by_rows ? 0 : 1);
    const ValueId bias = node_input(node, INPUT_BIAS);
    return bias == NO_VALUE || per_channel(rw, bias, layer->channels, 1, conv ? 1 : 2);
}

static ValueId scaled_weights(Rewriter *rw, const Layer *layer, const float *scales)
{
    const ValueId id = rewrite_constant(rw, match_constant(rw, layer->node.inputs[INPUT_WEIGHTS]));
    const Tensor *weights = match_constant(rw, id);
    const Kernels *kernels = rw->packer->kernels;
    for (size_t row = 0; weights && row < dim(weights, 0); row++) {
        const size_t n = shape_span(&weights->shape, 1, weights->shape.rank);
        float *values = (float *)weights->data + row * n;
        if (layer->by_rows)
            kernels->affine_uniform(values, values, n, scales[row], 0);
        else
            kernels->affine(values, values, n, scales, NULL);
    }
    return id;
}

/* Makes the node compute layer * scales + shifts. Either may be NULL. */
static void absorb_affine(Rewriter *rw, Node *node, const Layer *layer, const float *scales,
                          const float *shifts)
{
    const size_t n = layer->channels;
    float *bias = mem_alloc(n, sizeof *bias, rw->err);
    if (!rewrite_check(rw, bias))
        return;
    const Tensor *old = match_constant(rw, node_input(&layer->node, INPUT_BIAS));
    rw->packer->kernels->affine(bias, old ? old->data : bias, n, scales, shifts);
    rewrite_absorb(rw, node, &layer->node);
    rewrite_set_input(rw, node, INPUT_BIAS,
                      rewrite_constant(rw, &(Tensor){DTYPE_F32, shape_vector(n), bias}));
    if (scales)
        rewrite_set_input(rw, node, INPUT_WEIGHTS, scaled_weights(rw, layer, scales));
    free(bias);
}

static void absorb_batch_norm(Rewriter *rw, Node *node)
{
    Layer layer;
    if (!match_layer(rw, node->inputs[0], &layer) || layer.least_rank == 1 ||
        node_int(node, "training_mode", 0) != 0)
        return;
    const size_t n = layer.channels;
    const float *given[4]; /* the scale, bias, mean and variance */
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        given[i] = per_channel(rw, node->inputs[1 + i], n, 1, 1);
        if (!given[i])
            return;
    }
    float *scales = mem_alloc(2 * n, sizeof *scales, rw->err);
    if (!rewrite_check(rw, scales))
        return;
    const float epsilon = node_float(node, "epsilon", 1e-5F);
    for (size_t c = 0; c < n; c++) {
        scales[c] = given[0][c] / sqrtf(given[3][c] + epsilon);
        scales[n + c] = given[1][c] - given[2][c] * scales[c];
    }
    absorb_affine(rw, node, &layer, scales, scales + n);
    free(scales);
}

static void absorb_arithmetic(Rewriter *rw, Node *node, bool multiplies)
{
    for (size_t side = 0; side < 2; side++) {
        Layer layer;
        if (!match_layer(rw, node->inputs[side], &layer))
            continue;
        const float *values =
            per_channel(rw, node->inputs[1 - side], layer.channels, layer.back, layer.least_rank);
        /* Quantised weights stay integers, so that their sums stay exact. */
        const bool is_quantized = node_attribute(&layer.node, FUSED_WEIGHT_SCALES) ||
                                  match(rw, layer.node.inputs[0], op_centre.name);
        if (values && !(multiplies && is_quantized)) {
            absorb_affine(rw, node, &layer, multiplies ? values : NULL, multiplies ? NULL : values);
            return;
        }
    }
}

static void absorb_padding(Rewriter *rw, Node *node)
{
    const Node *pad = match(rw, node->inputs[0], "Pad");
    if (!pad || strcmp(node_text(pad, "mode", "constant"), "constant") != 0 ||
        node_input(pad, 3) != NO_VALUE ||
        strcmp(node_text(node, "auto_pad", "NOTSET"), "NOTSET") != 0)
        return;
    float fill = node_float(pad, "value", 0);
    size_t count;
    const int64_t *added = match_ints(rw, pad, 1, "pads", &count);
    const size_t rank = count / 2;
    int64_t pads[2 * WINDOW_AXES] = {0};
    Error ignored;
    if ((node_input(pad, 2) != NO_VALUE && !match_scalar(rw, pad->inputs[2], 1, &fill)) ||
        fill != 0 || count % 2 != 0 || rank < 3 || rank > 2 + WINDOW_AXES ||
        !window_attribute(node, "pads", count - 4, 0, pads, &ignored))
        return;
    for (size_t i = 0; i < count; i++) {
        if (added[i] < 0 || added[i] > (i % rank < 2 ? 0 : INT16_MAX))
            return;
        if (i % rank >= 2)
            pads[i - 2 * (1 + i / rank)] += added[i];
    }
    node->inputs[0] = pad->inputs[0];
    rewrite_set_ints(rw, node, "pads", pads, count - 4);
}

void fuse_weights(Rewriter *rw, Node *node)
{
    if (node_is(node, "MatMul") || node_is(node, "Gemm"))
        make_dense(rw, node);
    else if (node_is(node, "Conv"))
        absorb_padding(rw, node);
    else if (node_is(node, "BatchNormalization"))
        absorb_batch_norm(rw, node);
    else if (node_is(node, "Add") || node_is(node, "Mul"))
        absorb_arithmetic(rw, node, node_is(node, "Mul"));
}
