#include "engine/formats/onnx/keys.h"

#include <string.h>

#include "engine/ops/ml/scoring.h"

static bool is(const Node *node, const char *op)
{
    return strcmp(node->op->name, op) == 0;
}

static void make_table(Value *value, DType dtype, const Tensor *keys)
{
    value->keys = keys;
    if (keys && !value->tensor.data)
        tensor_describe(&value->tensor, dtype,
                        &(Shape){2, {UNKNOWN_DIM, (int64_t)list_length(keys)}});
}

/* An SVM without probabilities scores pairs of classes. */
static bool scores_classes(const Node *node)
{
    return is(node, ML "TreeEnsembleClassifier") || is(node, ML "LinearClassifier") ||
           (is(node, ML "SVMClassifier") && NODE_LIST(node, "prob_a"));
}

void onnx_note_keys(Graph *graph, const Node *node)
{
    const ValueId last = node->output_count > 0 ? node->outputs[node->output_count - 1] : NO_VALUE;
    if (node_input(node, 0) == NO_VALUE || last == NO_VALUE)
        return;
    Value *input = &graph->values[node->inputs[0]];
    Value *output = &graph->values[last];
    if (is(node, ML "ZipMap") || (scores_classes(node) && node->output_count == 2))
        make_table(output, DTYPE_F32, node_keys(node));
    else if (is(node, ML "DictVectorizer"))
        make_table(input, input->tensor.dtype, node_keys(node));
    else if (is(node, "Identity"))
        make_table(output, input->tensor.dtype, input->keys);
    else if (is(node, "Cast") || is(node, ML "Normalizer"))
        output->keys = input->keys;
}
