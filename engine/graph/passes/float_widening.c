/* 16-bit floats, which layers do not compute in. */
#include "engine/base/memory.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/onnx_types.h"

static bool is_half(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

/* Whether an attribute makes the node's output a 16-bit float. */
static bool makes_halves(const Node *node)
{
    const Attribute *value = node_attribute(node, "value");
    return is_half(onnx_dtype(node_int(node, "to", 0))) ||
           is_half(onnx_dtype(node_int(node, "output_datatype", 0))) ||
           (is_half(onnx_dtype(node_int(node, "dtype", 0))) && !node_is(node, "SequenceEmpty")) ||
           (value && is_half(value->value.dtype));
}

static void survey(const Graph *graph, bool *has_halves, bool *needs_f32)
{
    for (size_t i = 0; i < graph->value_count; i++)
        *has_halves |= is_half(graph->values[i].tensor.dtype);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        *has_halves |= makes_halves(node);
        *needs_f32 |= node->op->needs_f32;
        for (size_t i = 0; i < node->attribute_count; i++) {
            if (node->attributes[i].graph)
                survey(node->attributes[i].graph, has_halves, needs_f32);
        }
    }
}

bool needs_widening(const Graph *graph)
{
    bool has_halves = false;
    bool needs_f32 = false;
    survey(graph, &has_halves, &needs_f32);
    return has_halves && needs_f32;
}

static bool stays_half(const Rewriter *rw, ValueId id)
{
    const ValueList *outputs = &rw->graph->outputs;
    for (size_t i = 0; i < outputs->count && !rw->is_subgraph; i++) {
        if (outputs->ids[i] == id)
            return is_half(rw->graph->values[id].tensor.dtype);
    }
    return false;
}

void widen_constants(Rewriter *rw)
{
    for (size_t i = 0; i < rw->graph->value_count; i++) {
        Value *value = &rw->graph->values[i];
        if (!value->tensor.data || !is_half(value->tensor.dtype) || stays_half(rw, (ValueId)i))
            continue;
        Tensor wide = {.dtype = DTYPE_F32, .shape = value->tensor.shape};
        if (!rewrite_check(rw, tensor_allocate(&wide, rw->err)))
            return;
        floats_widen(wide.data, value->tensor.data, value->tensor.dtype, 1,
                     shape_count(&wide.shape));
        if (value->owns_data)
            mem_free_pages(value->tensor.data, tensor_bytes(&value->tensor));
        value->tensor = wide;
        value->owns_data = true;
    }
}

static int64_t final_type(const Rewriter *rw, const Node *node, ValueId output)
{
    if (output != NO_VALUE && stays_half(rw, output))
        return rw->graph->values[output].tensor.dtype == DTYPE_F16 ? ONNX_FLOAT16 : ONNX_BFLOAT16;
    return output != NO_VALUE && makes_halves(node) ? ONNX_FLOAT : 0;
}

void widen_halves(Rewriter *rw, Node *node)
{
    if (node_is(node, "BitCast")) {
        rewrite_check(rw, error_set(rw->err, ERR_UNSUPPORTED,
                                    "it cannot be used in a network of 16-bit floats"));
        return;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const ValueId id = node->inputs[i];
        if (id != NO_VALUE && is_half(rw->graph->values[id].tensor.dtype))
            node->inputs[i] = rewrite_emit_cast(rw, node, id, ONNX_FLOAT);
    }

    const Node original = *node;
    rewrite_emit_now(rw, node);
    for (size_t i = 0; i < original.output_count; i++) {
        const int64_t type = final_type(rw, &original, original.outputs[i]);
        if (type != 0)
            rewrite_set_int(rw, rewrite_follow(rw, &original, i, op_find("Cast")), "to", type);
    }
}
