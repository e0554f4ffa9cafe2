/* Quantised products are written on centred values, integer - zero point, held as FP32. Those are
 * exact, and so are their sums up to 2^24, past which they round as a cast of the sum would. */
#include "engine/graph/passes/emit.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"
#include "engine/ops/matmul/matmul_int32.h"

static bool is_conv(const Node *node)
{
    return node_is(node, "ConvInteger") || node_is(node, "QLinearConv");
}

/* Makes the node an `op` of its two centred factors, whose zero points are given. */
static void centre(Rewriter *rw, Node *node, const OpDef *op, const ValueId *factors,
                   const ValueId *zeros)
{
    const int64_t axes[] = {is_conv(node) ? 1 : -2, is_conv(node) ? 0 : -1};
    ValueId centred[2];
    for (size_t i = 0; i < 2; i++) {
        centred[i] = rewrite_emit(rw, node, &op_centre, IDS(factors[i], zeros[i]));
        rewrite_set_int(rw, match_producer(rw, centred[i]), "axis", axes[i]);
    }
    node->op = op;
    node->input_count = 0;
    rewrite_set_input(rw, node, 0, centred[0]);
    rewrite_set_input(rw, node, 1, centred[1]);
}

static void centre_integers(Rewriter *rw, Node *node, const OpDef *op)
{
    centre(rw, node, op, node->inputs, (ValueId[]){node_input(node, 2), node_input(node, 3)});
}

void decompose_cast_products(Rewriter *rw, Node *node)
{
    if (!node_is(node, "Cast") || node_int(node, "to", 0) != ONNX_FLOAT)
        return;
    const Node *product = match_sole(rw, node->inputs[0], "MatMulInteger");
    product = product ? product : match_sole(rw, node->inputs[0], "ConvInteger");
    if (!product)
        return;
    rewrite_absorb(rw, node, product);
    centre_integers(rw, node, op_find(is_conv(node) ? "Conv" : "MatMul"));
}

/* Whether no input could take a sum by these centred weights past what FP32 holds exactly. */
static bool has_small_sums(const Rewriter *rw, const Tensor *weights, bool by_rows)
{
    const size_t count = dim(weights, by_rows ? 0 : 1);
    const size_t depth = shape_count(&weights->shape) / count;
    for (size_t i = 0; i < count; i++) {
        const Series series = {floats_of(weights) + (by_rows ? i * depth : i), 1, 1, depth,
                               by_rows ? 1 : count};
        float size;
        rw->packer->kernels->fold(&size, &series, FOLD_MAGNITUDES);
        if (size * MOST_CENTRED >= MOST_EXACT)
            return false;
    }
    return true;
}

void relax_integer_products(Rewriter *rw, Node *node)
{
    const bool convolves = node->op == &op_integer_conv;
    const Tensor *weights = match_constant(rw, node_input(node, INPUT_WEIGHTS));
    if (!(convolves || node->op == &op_integer_matmul) || !weights || is_empty(weights) ||
        (convolves ? weights->shape.rank < 2 : weights->shape.rank != 2) ||
        !has_small_sums(rw, weights, convolves))
        return;
    node->op = op_find(convolves ? "Conv" : "MatMul");
    rewrite_as(rw, node, op_find("Cast"), IDS(rewrite_emit_copy(rw, node)));
    rewrite_set_int(rw, node, "to", ONNX_INT32);
}

/* Gives a vector with a value for each filter the shape that broadcasts over Conv's output. */
static ValueId over_filters(Rewriter *rw, const Node *node, ValueId vector, ValueId weights)
{
    /* ChannelsFirst of [1, ..., 1, n], where Pow(shape, 0) has a 1 for each of the weights' axes.
     */
    const ValueId exponent = emit_integer(rw, 0);
    const ValueId ones =
        emit(rw, node, "Pow", IDS(emit(rw, node, "Shape", IDS(weights)), exponent));
    return rewrite_emit(rw, node, &op_channels_first,
                        IDS(emit(rw, node, "Expand", IDS(vector, ones))));
}

static void decompose_qlinear(Rewriter *rw, Node *node)
{
    enum {
        A,
        A_SCALE,
        A_ZERO,
        B,
        B_SCALE,
        B_ZERO,
        OUT_SCALE,
        OUT_ZERO,
        BIAS
    };
    const ValueId *in = node->inputs;
    const ValueId bias = node_input(node, BIAS);
    const bool convolves = is_conv(node);
    const ValueId a_scale = rewrite_emit(rw, node, &op_as_column, IDS(in[A_SCALE]));
    ValueId scale =
        emit(rw, node, "Div", IDS(emit(rw, node, "Mul", IDS(a_scale, in[B_SCALE])), in[OUT_SCALE]));
    if (convolves)
        scale = over_filters(rw, node, scale, in[B]);

    centre(rw, node, op_find(convolves ? "Conv" : "MatMul"), (ValueId[]){in[A], in[B]},
           (ValueId[]){in[A_ZERO], in[B_ZERO]});
    if (bias != NO_VALUE)
        rewrite_set_input(rw, node, INPUT_BIAS, rewrite_emit_cast(rw, node, bias, ONNX_FLOAT));
    const ValueId scaled = emit(rw, node, "Mul", IDS(rewrite_emit_copy(rw, node), scale));
    rewrite_as(rw, node, op_find("QuantizeLinear"), IDS(scaled, emit_number(rw, 1), in[OUT_ZERO]));
}

/* Before opset 9, two flags took the place of the axes. */
static ValueId emit_mean(Rewriter *rw, const Node *origin, ValueId x)
{
    const Ints usual = node_int(origin, "across_channels", 0) ? INTS(0, 1, 2, 3) : INTS(0, 2, 3);
    Ints axes;
    axes.values = node_ints(origin, "axes", &axes.count);
    return emit_listed(rw, origin, "ReduceMean", x, "axes", axes.values ? axes : usual);
}

static void decompose_mean_variance(Rewriter *rw, Node *node)
{
    const ValueId x = node->inputs[0];
    const ValueId centred = emit(rw, node, "Sub", IDS(x, emit_mean(rw, node, x)));
    if (node_int(node, "normalize_variance", 1) == 0) {
        rewrite_bypass(rw, node, centred);
        return;
    }
    const ValueId variance = emit_mean(rw, node, emit(rw, node, "Mul", IDS(centred, centred)));
    const ValueId deviation = emit(rw, node, "Sqrt", IDS(variance));
    const ValueId divisor = emit(rw, node, "Add", IDS(deviation, emit_number(rw, 1e-9F)));
    rewrite_as(rw, node, op_find("Div"), IDS(centred, divisor));
}

void decompose_operators(Rewriter *rw, Node *node)
{
    if (node_is(node, "MeanVarianceNormalization")) {
        decompose_mean_variance(rw, node);
    } else if (node_is(node, "ConvInteger")) {
        centre_integers(rw, node, &op_integer_conv);
    } else if (node_is(node, "MatMulInteger")) {
        centre_integers(rw, node, &op_integer_matmul);
    } else if (node_is(node, "QLinearConv") || node_is(node, "QLinearMatMul")) {
        decompose_qlinear(rw, node);
    }
}
