/* Layers in FP64. Files need not state the types of their inner values, so what is written here
 * holds for FP32 too: a value that is wrongly taken for FP64 costs only time. */
#include "engine/graph/passes/emit.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"
#include "engine/ops/onnx_types.h"

static bool may_be_double(const Graph *graph, ValueId id)
{
    const Value *value = id == NO_VALUE ? NULL : &graph->values[id];
    return value && (value->tensor.dtype ? value->tensor.dtype == DTYPE_F64 : value->may_be_double);
}

static bool reads_doubles(const Graph *graph, const Node *node)
{
    bool reads = false;
    for (size_t i = 0; i < node->input_count; i++)
        reads |= may_be_double(graph, node->inputs[i]);
    return reads;
}

/* Whether an output has the type of the node's inputs. */
static bool keeps_type(const Node *node, size_t output)
{
    static const char *const never[] = {"ArgMax",         "ArgMin",
                                        "Cast",           "DynamicQuantizeLinear",
                                        "Equal",          "Greater",
                                        "GreaterOrEqual", "IsInf",
                                        "IsNaN",          "Less",
                                        "LessOrEqual",    "NonMaxSuppression",
                                        "NonZero",        "QuantizeLinear",
                                        "SequenceLength", "Shape",
                                        "Size",           NULL};
    static const char *const first_only[] = {
        "Dropout", "LayerNormalization", "MaxPool", "TopK", "Unique", NULL};
    return !node_is_any(node, never) && (output == 0 || !node_is_any(node, first_only));
}

static bool makes_doubles(const Node *node)
{
    static const char *const types[] = {"to", "dtype", "output_datatype"};
    const Attribute *value = node_attribute(node, "value");
    bool makes = value && value->value.dtype == DTYPE_F64;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        makes |= onnx_dtype(node_int(node, types[i], 0)) == DTYPE_F64;
    return makes;
}

static void mark_node(Graph *graph, const Node *node);

/* A body's last inputs are its node's. Gives whether any of its outputs may be FP64. */
static bool mark_body(const Graph *graph, const Node *node, Graph *body)
{
    for (size_t back = 1; back <= size_min(body->inputs.count, node->input_count); back++)
        body->values[body->inputs.ids[body->inputs.count - back]].may_be_double =
            may_be_double(graph, node->inputs[node->input_count - back]);
    for (size_t i = 0; i < body->node_count; i++)
        mark_node(body, &body->nodes[i]);
    bool gives = false;
    for (size_t i = 0; i < body->outputs.count; i++)
        gives |= may_be_double(body, body->outputs.ids[i]);
    return gives;
}

static void mark_node(Graph *graph, const Node *node)
{
    const bool reads = reads_doubles(graph, node);
    bool makes = makes_doubles(node);
    for (size_t i = 0; i < node->attribute_count; i++)
        makes |= node->attributes[i].graph && mark_body(graph, node, node->attributes[i].graph);
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] != NO_VALUE)
            graph->values[node->outputs[i]].may_be_double = makes || (reads && keeps_type(node, i));
    }
}

static ValueId scaled(Rewriter *rw, const Node *node, ValueId x, const char *attribute)
{
    const float factor = node_float(node, attribute, 1);
    if (factor == 1 || x == NO_VALUE)
        return x;
    return emit(rw, node, "Mul", IDS(x, emit_number_like(rw, node, factor, x)));
}

static ValueId spell_gemm(Rewriter *rw, const Node *node)
{
    ValueId sides[2];
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const Ints perm = node_int(node, i ? "transB" : "transA", 0) ? INTS(1, 0) : INTS(0, 1);
        sides[i] = emit_listed(rw, node, "Transpose", node->inputs[i], "perm", perm);
    }
    const ValueId product = emit(rw, node, "MatMul", IDS(sides[0], sides[1]));
    return emit_sum(rw, node, scaled(rw, node, product, "alpha"),
                    scaled(rw, node, node_input(node, INPUT_BIAS), "beta"));
}

static ValueId along(Rewriter *rw, const Node *node, const char *op, ValueId x, int64_t axis)
{
    return emit_listed(rw, node, op, x, "axes", INTS(axis));
}

static ValueId softmax_along(Rewriter *rw, const Node *node, ValueId x, int64_t axis)
{
    const ValueId shifted = emit(rw, node, "Sub", IDS(x, along(rw, node, "ReduceMax", x, axis)));
    const ValueId powers = emit(rw, node, "Exp", IDS(shifted));
    const ValueId total = along(rw, node, "ReduceSum", powers, axis);
    return node_is(node, "Softmax")
               ? emit(rw, node, "Div", IDS(powers, total))
               : emit(rw, node, "Sub", IDS(shifted, emit(rw, node, "Log", IDS(total))));
}

static ValueId norm_along(Rewriter *rw, const Node *node, ValueId x, int64_t axis)
{
    if (node_is(node, "LayerNormalization"))
        x = emit(rw, node, "Sub", IDS(x, along(rw, node, "ReduceMean", x, axis)));
    const ValueId variance = along(rw, node, "ReduceMean", emit(rw, node, "Mul", IDS(x, x)), axis);
    const ValueId epsilon = emit_number_like(rw, node, node_float(node, "epsilon", 1e-5F), x);
    return emit(rw, node, "Div",
                IDS(x, emit(rw, node, "Sqrt", IDS(emit_sum(rw, node, variance, epsilon)))));
}

typedef ValueId LineRule(Rewriter *rw, const Node *node, ValueId x, int64_t axis);

/* Takes all the axes from `axis` on as one. */
static ValueId along_the_rest(Rewriter *rw, const Node *node, LineRule *rule, int64_t axis)
{
    const ValueId x = node->inputs[0];
    if (axis == -1)
        return rule(rw, node, x, axis);
    const ValueId lines =
        rule(rw, node, emit_listed(rw, node, "Flatten", x, "axis", INTS(axis)), 1);
    const ValueId y = emit(rw, node, "Reshape", IDS(lines, emit(rw, node, "Shape", IDS(x))));
    return with_int(rw, y, "allowzero", 1);
}

static ValueId spell_norm(Rewriter *rw, const Node *node)
{
    ValueId y = along_the_rest(rw, node, norm_along, node_int(node, "axis", -1));
    if (node_input(node, 1) != NO_VALUE)
        y = emit(rw, node, "Mul", IDS(y, node->inputs[1]));
    return emit_sum(rw, node, y, node_input(node, 2));
}

/* The node in steps that take FP64, or NO_VALUE. */
static ValueId spell_out(Rewriter *rw, const Node *node)
{
    static const char *const softmaxes[] = {"LogSoftmax", "Softmax", NULL};
    static const char *const norms[] = {"LayerNormalization", "RMSNormalization", NULL};
    if (node_is_any(node, softmaxes) && node->opset < 13)
        return along_the_rest(rw, node, softmax_along, node_int(node, "axis", 1));
    if (node_is_any(node, softmaxes))
        return softmax_along(rw, node, node->inputs[0], node_int(node, "axis", -1));
    if (node_is_any(node, norms) && node->output_count == 1)
        return spell_norm(rw, node);
    return node_is(node, "Gemm") ? spell_gemm(rw, node) : NO_VALUE;
}

static void compute_in_floats(Rewriter *rw, Node *node)
{
    const ValueId like = node->inputs[0];
    const bool widens = may_be_double(rw->graph, like);
    for (size_t i = 0; i < node->input_count; i++) {
        if (may_be_double(rw->graph, node->inputs[i]))
            node->inputs[i] = rewrite_emit(rw, node, &op_narrow_doubles, IDS(node->inputs[i]));
    }
    const Node original = *node;
    rewrite_emit_now(rw, node);
    for (size_t i = 0; widens && i < original.output_count; i++) {
        if (original.outputs[i] != NO_VALUE && keeps_type(&original, i))
            rewrite_follow_with(rw, &original, i, op_find("CastLike"), like);
    }
}

void lower_doubles(Rewriter *rw, Node *node)
{
    mark_node(rw->graph, node);
    if (!node->op->needs_f32 || node->op->takes_f64 || !reads_doubles(rw->graph, node))
        return;
    const ValueId spelled = spell_out(rw, node);
    if (spelled != NO_VALUE)
        rewrite_as(rw, node, op_find("Identity"), IDS(spelled));
    else if (node_is(node, "BatchNormalization") && node_int(node, "training_mode", 0) == 0)
        spell_batch_norm(rw, node);
    else
        compute_in_floats(rw, node);
}
