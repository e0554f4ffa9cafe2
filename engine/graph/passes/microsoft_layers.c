/* The layers that ONNX Runtime's optimiser and quantiser write, in standard operators. Later passes
 * fuse those as they would any others. */
#include <stdlib.h>

#include "engine/graph/passes/emit.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

static void gelu(Rewriter *rw, Node *node)
{
    const ValueId x = emit_sum(rw, node, node->inputs[0], node_input(node, 1));
    const char *form = node_is(node, MICROSOFT "FastGelu") ? "tanh" : "none";
    rewrite_replace(rw, node,
                    IDS(with_text(rw, emit(rw, node, "Gelu", IDS(x)), "approximate", form)));
}

static void quick_gelu(Rewriter *rw, Node *node)
{
    const ValueId y = emit(rw, node, "Swish", IDS(node->inputs[0]));
    rewrite_replace(rw, node, IDS(with_float(rw, y, "alpha", node_float(node, "alpha", 1.702F))));
}

static ValueId emit_norm(Rewriter *rw, const Node *node, const char *op, Ids inputs)
{
    return with_float(rw, emit(rw, node, op, inputs), "epsilon",
                      node_float(node, "epsilon", 1e-12F));
}

static void rms_norm(Rewriter *rw, Node *node)
{
    rewrite_replace(rw, node,
                    IDS(emit_alike(rw, node, "RMSNormalization", (Ids){node->inputs, 2})));
}

/* The inputs are x, the skip, the scale, a shift if it centres, and x's bias. */
static void skip_norm(Rewriter *rw, Node *node)
{
    const bool centres = node_is(node, MICROSOFT "SkipLayerNormalization");
    const ValueId *in = node->inputs;
    const ValueId biased = emit_sum(rw, node, in[0], node_input(node, centres ? 4 : 3));
    const ValueId sum = emit_sum(rw, node, biased, in[1]);
    const ValueId y =
        centres ? emit_norm(rw, node, "LayerNormalization", IDS(sum, in[2], node_input(node, 3)))
                : emit_norm(rw, node, "RMSNormalization", IDS(sum, in[2]));
    rewrite_replace(rw, node, IDS(y, NO_VALUE, NO_VALUE, sum));
}

/* The inputs of EmbedLayerNormalization. */
enum {
    IN_TOKENS,
    IN_SEGMENTS,
    IN_TOKEN_TABLE,
    IN_POSITION_TABLE,
    IN_SEGMENT_TABLE,
    IN_SCALE,
    IN_SHIFT,
    IN_MASK,
    IN_POSITIONS,

    /* In its quantised form, the mask is followed by a scale for each weight, then a zero point. */
    EMBEDDING_WEIGHTS = IN_MASK - IN_TOKEN_TABLE,
};

/* One of those weights as floats, or with `ids` some rows of it. */
static ValueId embedding_weight(Rewriter *rw, const Node *node, size_t input, ValueId ids)
{
    ValueId weight = node_input(node, input);
    if (ids != NO_VALUE)
        weight = emit(rw, node, "Gather", IDS(weight, ids));
    if (node_is(node, MICROSOFT "EmbedLayerNormalization"))
        return weight;
    const size_t scale = IN_MASK + 1 + input - IN_TOKEN_TABLE;
    return emit(rw, node, "DequantizeLinear",
                IDS(weight, node_input(node, scale), node_input(node, scale + EMBEDDING_WEIGHTS)));
}

static void embed_norm(Rewriter *rw, Node *node)
{
    const ValueId tokens = node->inputs[IN_TOKENS];
    const ValueId segments = node_input(node, IN_SEGMENTS);
    ValueId positions = node_input(node, IN_POSITIONS);
    if (positions == NO_VALUE || node_is(node, MICROSOFT "QEmbedLayerNormalization"))
        positions = emit_positions(rw, node, emit_length(rw, node, tokens, 1));
    ValueId sum = embedding_weight(rw, node, IN_TOKEN_TABLE, tokens);
    sum = emit_sum(rw, node, sum, embedding_weight(rw, node, IN_POSITION_TABLE, positions));
    if (segments != NO_VALUE)
        sum = emit_sum(rw, node, sum, embedding_weight(rw, node, IN_SEGMENT_TABLE, segments));
    const ValueId scale = embedding_weight(rw, node, IN_SCALE, NO_VALUE);
    const ValueId shift = embedding_weight(rw, node, IN_SHIFT, NO_VALUE);
    const ValueId y = emit_norm(rw, node, "LayerNormalization", IDS(sum, scale, shift));

    ValueId mask = node_input(node, IN_MASK);
    if (mask == NO_VALUE)
        mask = emit(rw, node, "Sub", IDS(tokens, tokens));
    const ValueId lengths = emit_listed(rw, node, "ReduceSum", mask, "axes", INTS(1));
    rewrite_replace(rw, node, IDS(y, with_int(rw, lengths, "keepdims", 0), sum));
}

/* Einsum, since the rank is not known. With `batch`, the first axis is the matrices' rows. */
static ValueId transposed(Rewriter *rw, const Node *node, ValueId x, const char *matrix,
                          const char *batch)
{
    static const char *const equations[2][2] = {{NULL, "...ij->...ji"},
                                                {"i...j->...ij", "i...j->...ji"}};
    const char *equation = equations[node_int(node, batch, 0) != 0][node_int(node, matrix, 0) != 0];
    return equation ? with_text(rw, emit(rw, node, "Einsum", IDS(x)), "equation", equation) : x;
}

static void fused_matmul(Rewriter *rw, Node *node)
{
    const ValueId a = transposed(rw, node, node->inputs[0], "transA", "transBatchA");
    const ValueId b = transposed(rw, node, node->inputs[1], "transB", "transBatchB");
    const float alpha = node_float(node, "alpha", 1);
    ValueId y = emit(rw, node, "MatMul", IDS(a, b));
    if (alpha != 1)
        y = emit(rw, node, "Mul", IDS(y, emit_number_like(rw, node, alpha, a)));
    rewrite_replace(rw, node, IDS(y));
}

/* Conv lists its activation's numbers, and Gemm names them. */
static ValueId activated(Rewriter *rw, const Node *node, ValueId x)
{
    static const char *const names[][2] = {
        {"alpha", "activation_alpha"}, {"beta", "activation_beta"}, {"gamma", "activation_gamma"}};
    const char *name = node_text(node, "activation", "Identity");
    size_t count;
    const float *listed = node_list(node, "activation_params", DTYPE_F32, &count);
    if (strcmp(name, "Clip") == 0 && count == 2)
        return emit(rw, node, name, IDS(x, emit_number(rw, listed[0]), emit_number(rw, listed[1])));
    const OpDef *op = op_find(name);
    if (!op || !op_is_unary(op)) {
        refuse_if(rw, strcmp(name, "Identity") != 0, "its activation");
        return x;
    }
    const ValueId y = rewrite_emit(rw, node, op, IDS(x));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (i < count || node_attribute(node, names[i][1]))
            with_float(rw, y, names[i][0],
                       i < count ? listed[i] : node_float(node, names[i][1], 0));
    }
    return y;
}

static void fused_layer(Rewriter *rw, Node *node)
{
    const char *op = node_is(node, MICROSOFT "FusedConv") ? "Conv" : "Gemm";
    const ValueId y = emit_alike(rw, node, op, (Ids){node->inputs, size_min(node->input_count, 3)});
    const ValueId sum = emit_sum(rw, node, y, node_input(node, INPUT_RESIDUAL));
    rewrite_replace(rw, node, IDS(activated(rw, node, sum)));
}

ValueId emit_dequantized(Rewriter *rw, const Node *node, size_t x, size_t scale, size_t zero)
{
    const Ids inputs = IDS(node_input(node, x), node_input(node, scale), node_input(node, zero));
    return with_int(rw, emit(rw, node, "DequantizeLinear", inputs), "axis", -1);
}

/* The value as it is after being rounded to bytes over its own range. */
static ValueId rounded(Rewriter *rw, const Node *node, ValueId x)
{
    const ValueId bytes = emit(rw, node, "DynamicQuantizeLinear", IDS(x));
    const ValueId scale = rewrite_emit_output(rw, bytes);
    const ValueId zero = rewrite_emit_output(rw, bytes);
    return emit(rw, node, "DequantizeLinear", IDS(bytes, scale, zero));
}

static void dynamic_matmul(Rewriter *rw, Node *node)
{
    const ValueId a = rounded(rw, node, node->inputs[0]);
    const ValueId y = emit(rw, node, "MatMul", IDS(a, emit_dequantized(rw, node, 1, 2, 3)));
    rewrite_replace(rw, node, IDS(emit_sum(rw, node, y, node_input(node, 4))));
}

static void integer_matmul(Rewriter *rw, Node *node)
{
    const ValueId a = emit_dequantized(rw, node, 0, 2, 4);
    const ValueId y = emit(rw, node, "MatMul", IDS(a, emit_dequantized(rw, node, 1, 3, 5)));
    rewrite_replace(rw, node, IDS(emit_sum(rw, node, y, node_input(node, 6))));
}

/* Its weights are transposed, with a scale for each direction, or for each column of each. Unlike
 * in ONNX Runtime, the hidden state is not rounded at each step. */
static void dynamic_lstm(Rewriter *rw, Node *node)
{
    enum {
        LSTM_INPUTS = 8 /* after which come a scale and a zero point for each of W and R */
    };
    ValueId in[LSTM_INPUTS];
    for (size_t i = 0; i < LSTM_INPUTS; i++)
        in[i] = node_input(node, i);
    in[0] = rounded(rw, node, in[0]);
    for (size_t i = 0; i < 2; i++) {
        const Ints column = INTS(0, -1, 1);
        const ValueId scale = emit_listed(rw, node, "Reshape",
                                          node_input(node, LSTM_INPUTS + 2 * i), "shape", column);
        const ValueId zero = emit_listed(
            rw, node, "Reshape", node_input(node, LSTM_INPUTS + 2 * i + 1), "shape", column);
        const ValueId bytes = emit_listed(rw, node, "Transpose", in[1 + i], "perm", INTS(0, 2, 1));
        const ValueId centred = emit(rw, node, "Sub",
                                     IDS(rewrite_emit_cast(rw, node, bytes, ONNX_FLOAT),
                                         rewrite_emit_cast(rw, node, zero, ONNX_FLOAT)));
        in[1 + i] = emit(rw, node, "Mul", IDS(centred, scale));
    }
    const ValueId y = emit_alike(rw, node, "LSTM", (Ids){in, LSTM_INPUTS});
    const ValueId hidden = rewrite_emit_output(rw, y);
    const ValueId cell = rewrite_emit_output(rw, y);
    rewrite_replace(rw, node, IDS(y, hidden, cell));
}

/* Makes the node give `y` as bytes, by its input `scale` and the zero point after that. */
static void replace_quantized(Rewriter *rw, Node *node, ValueId y, size_t scale)
{
    ValueId zero = node_input(node, scale + 1);
    if (zero == NO_VALUE)
        zero = emit_number_like(rw, node, 0, node->inputs[0]);
    rewrite_replace(rw, node,
                    IDS(emit(rw, node, "QuantizeLinear", IDS(y, node_input(node, scale), zero))));
}

/* QLinearAdd and the like: each operand has a scale and a zero point after it, and the result's
 * come last, or for Concat first. */
static void qlinear(Rewriter *rw, Node *node)
{
    const char *name = node->op->name + strlen(MICROSOFT "QLinear");
    const bool joins = strcmp(name, "Concat") == 0;
    const size_t count = joins ? node->input_count / 3 : op_find(name)->min_inputs;
    refuse_if(rw, node_int(node, "channels_last", 0) != 0, "channels_last");
    node->opset = node_int(node, "opset", EMITTED_OPSET) < 13 ? 12 : EMITTED_OPSET;
    ValueList operands = {0};
    for (size_t i = 0, at = joins ? 2 : 0; i < count && !rw->failed; i++, at += 3)
        rewrite_check(
            rw, value_list_add(&operands, emit_dequantized(rw, node, at, at + 1, at + 2), rw->err));
    const ValueId y = emit_alike(rw, node, name, (Ids){operands.ids, operands.count});
    replace_quantized(rw, node, y, joins ? 0 : 3 * count);
    free(operands.ids);
}

/* Its bias counts in steps of the product, and with no scale for it the result is FP32. */
static void qgemm(Rewriter *rw, Node *node)
{
    enum {
        A,
        A_SCALE,
        A_ZERO,
        B,
        B_SCALE,
        B_ZERO,
        BIAS,
        OUT_SCALE
    };
    const ValueId a = emit_dequantized(rw, node, A, A_SCALE, A_ZERO);
    const ValueId b = emit_dequantized(rw, node, B, B_SCALE, B_ZERO);
    with_int(rw, b, "axis", node_int(node, "transB", 0) == 0);
    ValueId bias = node_input(node, BIAS);
    if (bias != NO_VALUE) {
        const ValueId step =
            emit(rw, node, "Mul", IDS(node->inputs[A_SCALE], node->inputs[B_SCALE]));
        bias = emit(rw, node, "Mul", IDS(rewrite_emit_cast(rw, node, bias, ONNX_FLOAT), step));
    }
    const ValueId y = emit_alike(rw, node, "Gemm", IDS(a, b, bias));
    with_float(rw, y, "beta", node_float(node, "alpha", 1));
    if (node_input(node, OUT_SCALE) == NO_VALUE)
        rewrite_replace(rw, node, IDS(y));
    else
        replace_quantized(rw, node, y, OUT_SCALE);
}

static void same_as_standard(Rewriter *rw, Node *node)
{
    (void)rw;
    node->op = op_find(node->op->name + strlen(MICROSOFT));
}

void spell_microsoft_layers(Rewriter *rw, Node *node)
{
    static const OperatorRule rules[] = {
        {MICROSOFT "BiasGelu", gelu},
        {MICROSOFT "DequantizeLinear", same_as_standard},
        {MICROSOFT "DynamicQuantizeLSTM", dynamic_lstm},
        {MICROSOFT "DynamicQuantizeMatMul", dynamic_matmul},
        {MICROSOFT "EmbedLayerNormalization", embed_norm},
        {MICROSOFT "FastGelu", gelu},
        {MICROSOFT "FusedConv", fused_layer},
        {MICROSOFT "FusedGemm", fused_layer},
        {MICROSOFT "FusedMatMul", fused_matmul},
        {MICROSOFT "Gelu", gelu},
        {MICROSOFT "MatMulIntegerToFloat", integer_matmul},
        {MICROSOFT "QEmbedLayerNormalization", embed_norm},
        {MICROSOFT "QGemm", qgemm},
        {MICROSOFT "QLinearAdd", qlinear},
        {MICROSOFT "QLinearAveragePool", qlinear},
        {MICROSOFT "QLinearConcat", qlinear},
        {MICROSOFT "QLinearGlobalAveragePool", qlinear},
        {MICROSOFT "QLinearLeakyRelu", qlinear},
        {MICROSOFT "QLinearMul", qlinear},
        {MICROSOFT "QLinearSigmoid", qlinear},
        {MICROSOFT "QLinearSoftmax", qlinear},
        {MICROSOFT "QuantizeLinear", same_as_standard},
        {MICROSOFT "QuickGelu", quick_gelu},
        {MICROSOFT "SkipLayerNormalization", skip_norm},
        {MICROSOFT "SkipSimplifiedLayerNormalization", skip_norm},
        {"SimplifiedLayerNormalization", rms_norm},
        {0},
    };
    apply_listed(rw, node, rules);
}
