#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"
#include "engine/ops/quant/int8.h"

void keep_channels_first(Rewriter *rw, Node *node)
{
    if (node->op != &op_channels_first)
        return;
    const Node *conv = match_sole(rw, node->inputs[0], "Conv");
    const Node *layer = conv ? conv : match_sole(rw, node->inputs[0], "MaxPool");
    const ValueId x = node_input(match_sole(rw, node_input(layer, 0), op_channels_last.name), 0);
    const Tensor *weights = match_constant(rw, node_input(conv, INPUT_WEIGHTS));
    if (x == NO_VALUE || layer->output_count > 1 || layer->input_count > INPUT_RESIDUAL ||
        (conv && (!weights || int8_output_quantization(conv).dtype)) ||
        !planar_suits(layer, weights))
        return;
    rewrite_absorb(rw, node, layer);
    node->op = &op_planar;
    /* MaxPool also takes bytes. */
    rewrite_set_input(rw, node, 0, conv ? x : rewrite_emit_cast(rw, node, x, ONNX_FLOAT));
    if (!conv)
        rewrite_as(rw, node, op_find("CastLike"), IDS(rewrite_emit_copy(rw, node), x));
}
