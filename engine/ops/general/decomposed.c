/* Operators that never run themselves: graph_compile writes each in terms of others. */
#include "engine/ops/fused.h"

static bool refuse(OpPlan *plan, Error *err)
{
    (void)plan;
    return error_set(err, ERR_UNSUPPORTED, "it cannot run in a graph that was not compiled");
}

#define DECOMPOSED(...)                                                                            \
    {                                                                                              \
        __VA_ARGS__, .configure = refuse, .needs_f32 = true                                        \
    }

const OpDef decomposed_ops[] = {
    DECOMPOSED("ConvInteger", 2, 4, 1),
    DECOMPOSED("MatMulInteger", 2, 4, 1),
    DECOMPOSED("MeanVarianceNormalization", 1, 1, 1),
    DECOMPOSED("QLinearConv", 8, 9, 1),
    DECOMPOSED("QLinearMatMul", 8, 8, 1),

    /* Those that the standard has dropped. */
    DECOMPOSED("Affine", 1, 1, 1),
    DECOMPOSED("Crop", 1, 1, 1),
    DECOMPOSED("DynamicSlice", 3, 4, 1),
    DECOMPOSED("ImageScaler", 1, 1, 1),
    DECOMPOSED("ParametricSoftplus", 1, 1, 1),
    DECOMPOSED("Scale", 1, 1, 1),
    DECOMPOSED("ScaledTanh", 1, 1, 1),

    /* ONNX Runtime's own, of which one is in the standard's domain. */
    DECOMPOSED("SimplifiedLayerNormalization", 2, 2, 2),
    DECOMPOSED(MICROSOFT "Attention", 2, 7, 2),
    DECOMPOSED(MICROSOFT "BiasGelu", 2, 2, 1),
    DECOMPOSED(MICROSOFT "DequantizeLinear", 2, 3, 1),
    DECOMPOSED(MICROSOFT "DynamicQuantizeLSTM", 3, 12, 3),
    DECOMPOSED(MICROSOFT "DynamicQuantizeMatMul", 3, 5, 1),
    DECOMPOSED(MICROSOFT "EmbedLayerNormalization", 1, 9, 3),
    DECOMPOSED(MICROSOFT "FastGelu", 1, 2, 1),
    DECOMPOSED(MICROSOFT "FusedConv", 2, 4, 1),
    DECOMPOSED(MICROSOFT "FusedGemm", 2, 3, 1),
    DECOMPOSED(MICROSOFT "FusedMatMul", 2, 2, 1),
    DECOMPOSED(MICROSOFT "Gelu", 1, 1, 1),
    DECOMPOSED(MICROSOFT "GroupQueryAttention", 1, 12, 4),
    DECOMPOSED(MICROSOFT "MatMulIntegerToFloat", 4, 7, 1),
    DECOMPOSED(MICROSOFT "MultiHeadAttention", 1, 10, 4),
    DECOMPOSED(MICROSOFT "QAttention", 5, 9, 2),
    DECOMPOSED(MICROSOFT "QEmbedLayerNormalization", 1, 18, 2),
    DECOMPOSED(MICROSOFT "QGemm", 6, 9, 1),
    DECOMPOSED(MICROSOFT "QLinearAdd", 2, 8, 1),
    DECOMPOSED(MICROSOFT "QLinearAveragePool", 2, 5, 1),
    DECOMPOSED(MICROSOFT "QLinearConcat", 5, MANY, 1),
    DECOMPOSED(MICROSOFT "QLinearGlobalAveragePool", 5, 5, 1),
    DECOMPOSED(MICROSOFT "QLinearLeakyRelu", 2, 5, 1),
    DECOMPOSED(MICROSOFT "QLinearMul", 2, 8, 1),
    DECOMPOSED(MICROSOFT "QLinearSigmoid", 2, 5, 1),
    DECOMPOSED(MICROSOFT "QLinearSoftmax", 2, 5, 1),
    DECOMPOSED(MICROSOFT "QuantizeLinear", 2, 3, 1),
    DECOMPOSED(MICROSOFT "QuickGelu", 1, 1, 1),
    DECOMPOSED(MICROSOFT "RotaryEmbedding", 4, 4, 1),
    DECOMPOSED(MICROSOFT "SkipLayerNormalization", 3, 5, 4),
    DECOMPOSED(MICROSOFT "SkipSimplifiedLayerNormalization", 3, 4, 4),
    {0},
};
