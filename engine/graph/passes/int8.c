/* Quantised models are first fused as though they were FP32. A Conv or Dense whose input is
 * dequantised, and whose weights are whole numbers of known steps, then goes back to bytes. */
#include <math.h>

#include "engine/base/memory.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"
#include "engine/ops/quant/int8.h"

/* Whether the value is this output of the DynamicQuantizeLinear that gives `bytes`. */
static bool is_dynamic(const Rewriter *rw, ValueId bytes, size_t output, ValueId id)
{
    const Node *quantize = match(rw, bytes, "DynamicQuantizeLinear");
    return quantize && id != NO_VALUE && output < quantize->output_count &&
           quantize->outputs[output] == id;
}

/* Makes a node that gives Cast(product) * x_scale * scales dequantise both factors instead. */
static bool dequantize_factors(Rewriter *rw, Node *node, const Node *product, ValueId x_scale,
                               ValueId scales)
{
    const ValueId x = node_input(product, 0);
    const Tensor *weights = match_constant(rw, node_input(product, 1));
    const Tensor *steps = match_constant(rw, scales);
    const Tensor *zeros = match_constant(rw, node_input(product, 3));
    if (!is_dynamic(rw, x, 1, x_scale) || !is_dynamic(rw, x, 2, node_input(product, 2)) ||
        !weights || weights->shape.rank != 2 || !steps || steps->shape.rank > 1 || !zeros ||
        !shape_equal(&steps->shape, &zeros->shape))
        return false;

    const ValueId *in = product->inputs;
    const OpDef *dequantize = op_find("DequantizeLinear");
    const ValueId left = rewrite_emit(rw, node, dequantize, IDS(x, x_scale, in[2]));
    const ValueId right = rewrite_emit(rw, node, dequantize, IDS(in[1], scales, in[3]));
    rewrite_as(rw, node, op_find("MatMul"), IDS(left, right));
    return true;
}

static void match_dynamic(Rewriter *rw, Node *node)
{
    for (size_t i = 0; i < 4; i++) {
        const Node *cast = match_sole(rw, node->inputs[i / 2], "Cast");
        const Node *both = match(rw, node->inputs[1 - i / 2], "Mul");
        if (cast && both && node_int(cast, "to", 0) == ONNX_FLOAT &&
            dequantize_factors(rw, node, match_sole(rw, cast->inputs[0], "MatMulInteger"),
                               both->inputs[i % 2], both->inputs[1 - i % 2]))
            return;
    }
}

void note_weight_scales(Rewriter *rw, Node *node)
{
    static const char *const products[] = {"Conv", "Gemm", "MatMul", NULL};
    if (node_is(node, "Mul"))
        match_dynamic(rw, node);
    const Node *source = match(rw, node_input(node, INPUT_WEIGHTS), "DequantizeLinear");
    const Tensor *steps = match_constant(rw, node_input(source, 1));
    if (node_is_any(node, products) && steps && steps->dtype == DTYPE_F32)
        rewrite_set_attribute(rw, node, FUSED_WEIGHT_SCALES, steps);
}

/* Whether `x` holds bytes that all have the same scale and zero point. */
static bool has_one_byte_scale(const Rewriter *rw, ValueId x, ValueId scale, ValueId zero)
{
    if (is_dynamic(rw, x, 2, zero) && (scale == NO_VALUE || is_dynamic(rw, x, 1, scale)))
        return true;
    const Tensor *point = match_constant(rw, zero);
    float number;
    return point && shape_count(&point->shape) == 1 && is_8_bit(point->dtype) &&
           (scale == NO_VALUE || match_scalar(rw, scale, 1, &number));
}

/* The node's weights as I8, or NO_VALUE if the kernel could not multiply exactly by them. Their
 * last axis gets `missing` zeros. */
static ValueId whole_weights(Rewriter *rw, const Node *node, const Tensor *steps, size_t missing)
{
    const Tensor *weights = match_constant(rw, node->inputs[INPUT_WEIGHTS]);
    if (!weights || weights->dtype != DTYPE_F32 || weights->shape.rank < 2 || is_empty(weights))
        return NO_VALUE;
    const bool by_rows = node->op != &op_dense || node_int(node, "transB", 0) != 0;
    const size_t columns = dim(weights, by_rows ? 0 : 1);
    const size_t depth = shape_count(&weights->shape) / columns;
    const size_t step_count = shape_count(&steps->shape);
    if (depth * (missing + 1) > MOST_BYTE_DEPTH || steps->dtype != DTYPE_F32 ||
        (step_count != 1 && step_count != columns))
        return NO_VALUE;

    Tensor whole = {.dtype = DTYPE_I8, .shape = weights->shape};
    whole.shape.dims[whole.shape.rank - 1] += (int64_t)missing;
    whole.data = mem_alloc(shape_count(&whole.shape), 1, rw->err);
    bool is_exact = rewrite_check(rw, whole.data);
    const size_t line = dim(weights, -1);
    const size_t length = by_rows ? depth : columns;
    for (size_t row = 0, at = 0; row < dim(weights, 0) && is_exact; row++) {
        for (size_t i = 0; i < length; i++, at++) {
            const float step = floats_of(steps)[step_count == 1 ? 0 : by_rows ? row : i];
            const float count = rintf(floats_of(weights)[at] / step);
            is_exact &= fabsf(count) <= INT8_MAX && count * step == floats_of(weights)[at];
            ((int8_t *)whole.data)[missing ? at + at / line * missing : at] =
                (int8_t)(is_exact ? count : 0);
        }
    }
    const ValueId id = is_exact ? rewrite_constant(rw, &whole) : NO_VALUE;
    free(whole.data);
    return id;
}

static ValueId add_channels(Rewriter *rw, const Node *origin, ValueId id, size_t added)
{
    const ValueId padded = rewrite_emit(rw, origin, op_find("Pad"), IDS(id));
    rewrite_set_ints(rw, match_producer(rw, padded), "pads", (int64_t[]){0, (int64_t)added}, 2);
    rewrite_set_int(rw, match_producer(rw, padded), "axes", 1);
    return padded;
}

/* How many more channels would make those of a pixel or row whole words. */
static size_t missing_channels(const Rewriter *rw, const Node *node)
{
    const Tensor *weights = match_constant(rw, node->inputs[INPUT_WEIGHTS]);
    const bool by_rows = node->op != &op_dense || node_int(node, "transB", 0) != 0;
    const size_t channels = weights && weights->shape.rank > 1 ? dim(weights, by_rows ? -1 : 0) : 0;
    return round_up(channels, WORD_BYTES) - channels;
}

void fuse_int8(Rewriter *rw, Node *node)
{
    const Node *source = match_producer(rw, node_input(node, 0));
    const bool is_centred = node_is(source, op_centre.name);
    if (!(node->op == &op_dense || node_is(node, "Conv")) ||
        !(is_centred || node_is(source, "DequantizeLinear")))
        return;
    ValueId x = source->inputs[0];
    const ValueId scale = is_centred ? NO_VALUE : source->inputs[1];
    const ValueId zero = node_input(source, is_centred ? 1 : 2);
    if (is_centred)
        rewrite_set_float(rw, node, FUSED_WEIGHT_SCALES, 1);
    const Attribute *steps = node_attribute(node, FUSED_WEIGHT_SCALES);
    if (!steps || !has_one_byte_scale(rw, x, scale, zero))
        return;
    /* An image's colours are cheap to add to, before they are moved. */
    const size_t missing = missing_channels(rw, node);
    const ValueId image = node_input(match(rw, x, op_channels_last.name), 0);
    if (missing > 0 &&
        (image == NO_VALUE || node->op == &op_dense || node_int(node, "group", 1) != 1))
        return;
    const ValueId weights = whole_weights(rw, node, &steps->value, missing);
    if (weights == NO_VALUE)
        return;
    if (missing > 0)
        x = rewrite_emit(rw, node, &op_channels_last, IDS(add_channels(rw, node, image, missing)));
    rewrite_set_input(rw, node, 0, rewrite_emit(rw, node, &op_kernel_bytes, IDS(x)));
    rewrite_set_input(rw, node, INPUT_WEIGHTS, weights);
    rewrite_set_input(rw, node, INPUT_SCALE, scale);
    rewrite_set_input(rw, node, INPUT_ZERO, rewrite_emit(rw, node, &op_kernel_bytes, IDS(zero)));
}
