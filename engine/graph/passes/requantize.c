/* A quantised model's results are bytes again after every layer. A layer that quantises them itself
 * saves writing four times as much, and reading it back. */
#include "engine/graph/passes/passes.h"
#include "engine/ops/quant/int8.h"

/* Reads a QuantizeLinear or DequantizeLinear of bytes that has one constant scale and zero point.
 */
static bool match_quantization(const Rewriter *rw, const Node *node, Quantization *out)
{
    const Tensor *zero = match_constant(rw, node_input(node, 2));
    float scale;
    if (!zero || shape_count(&zero->shape) != 1 || !is_8_bit(zero->dtype) ||
        !match_scalar(rw, node_input(node, 1), 1, &scale))
        return false;
    *out = int8_quantization(scale, zero);
    return true;
}

static void absorb_arithmetic(Rewriter *rw, Node *node, Quantization how)
{
    const Node *relu = match_sole(rw, node->inputs[0], "Relu");
    const ValueId result = (relu ? relu : node)->inputs[0];
    const Node *sum = match_sole(rw, result, "Add");
    const Node *binary = sum ? sum : match_sole(rw, result, "Mul");
    QuantizedBinary params = {.operation = sum ? BINARY_ADD : BINARY_MULTIPLY,
                              .activation = relu ? ACTIVATION_RELU : ACTIVATION_NONE,
                              .out = how};
    ValueId bytes[2];
    for (size_t side = 0; side < 2; side++) {
        const Node *source = match(rw, node_input(binary, side), "DequantizeLinear");
        if (!match_quantization(rw, source, &params.sides[side]))
            return;
        bytes[side] = source->inputs[0];
    }
    rewrite_as(rw, node, &op_quantized_binary, IDS(bytes[0], bytes[1]));
    rewrite_set_params(rw, node, &params, sizeof params);
}

void fuse_quantizing(Rewriter *rw, Node *node)
{
    Quantization how;
    if (!node_is(node, "QuantizeLinear") || !match_quantization(rw, node, &how))
        return;
    const Node *conv = match_sole(rw, node->inputs[0], "Conv");
    if (!conv) {
        absorb_arithmetic(rw, node, how);
    } else if (node_input(conv, INPUT_RESIDUAL) == NO_VALUE &&
               !int8_output_quantization(conv).dtype) {
        const Tensor zero = *match_constant(rw, node->inputs[2]);
        rewrite_absorb(rw, node, conv);
        rewrite_set_float(rw, node, FUSED_OUT_SCALE, how.scale);
        rewrite_set_attribute(rw, node, FUSED_OUT_ZERO, &zero);
    }
}
