/* What old opsets had and new ones lack. */
#include "engine/graph/passes/emit.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

static ValueId times(Rewriter *rw, const Node *node, ValueId x, const char *attribute)
{
    return emit(rw, node, "Mul", IDS(x, emit_number(rw, node_float(node, attribute, 1))));
}

static void affine(Rewriter *rw, Node *node)
{
    const ValueId beta = emit_number(rw, node_float(node, "beta", 0));
    rewrite_replace(rw, node,
                    IDS(emit_sum(rw, node, times(rw, node, node->inputs[0], "alpha"), beta)));
}

static void scale(Rewriter *rw, Node *node)
{
    size_t count;
    void *biases = (void *)node_list(node, "bias", DTYPE_F32, &count);
    const Tensor by_channel = {DTYPE_F32, {3, {(int64_t)count, 1, 1}}, biases};
    const ValueId bias = count > 0 ? rewrite_constant(rw, &by_channel) : NO_VALUE;
    rewrite_replace(rw, node,
                    IDS(emit_sum(rw, node, times(rw, node, node->inputs[0], "scale"), bias)));
}

static void scaled_function(Rewriter *rw, Node *node)
{
    const char *op = node_is(node, "ScaledTanh") ? "Tanh" : "Softplus";
    const ValueId y = emit(rw, node, op, IDS(times(rw, node, node->inputs[0], "beta")));
    rewrite_replace(rw, node, IDS(times(rw, node, y, "alpha")));
}

/* The border is left, top, right and bottom. A `scale` is the height and width to keep. */
static void crop(Rewriter *rw, Node *node)
{
    size_t sides;
    size_t axes;
    const int64_t *border = node_ints(node, "border", &sides);
    const int64_t *size = node_ints(node, "scale", &axes);
    bool fits = sides == 4 && (axes == 0 || axes == 2);
    for (size_t i = 0; fits && i < sides + axes; i++)
        fits = (uint64_t)(i < sides ? border[i] : size[i - sides]) <= INT32_MAX;
    if (!rewrite_check(rw,
                       fits || error_set(rw->err, ERR_BAD_MODEL, "its border or scale is wrong")))
        return;
    int64_t ends[2];
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        ends[i] = axes ? border[1 - i] + size[i] : border[3 - i] ? -border[3 - i] : INT64_MAX;
    const ValueId y = emit_listed(rw, node, "Slice", node->inputs[0], "axes", INTS(2, 3));
    with_ints(rw, y, "starts", INTS(border[1], border[0]));
    rewrite_replace(rw, node, IDS(with_ints(rw, y, "ends", (Ints){ends, COUNT_OF(ends)})));
}

static void slice(Rewriter *rw, Node *node)
{
    (void)rw;
    node->op = op_find("Slice");
}

static ValueId aligned(Rewriter *rw, const Node *node, size_t input, int64_t axis)
{
    const ValueId id = rewrite_emit(rw, node, &op_align, IDS(node->inputs[input], node->inputs[0]));
    return with_int(rw, id, "axis", axis);
}

void spell_batch_norm(Rewriter *rw, Node *node)
{
    const ValueId x = node->inputs[0];
    const ValueId epsilon = emit_number_like(rw, node, node_float(node, "epsilon", 1e-5F), x);
    const ValueId deviation =
        emit(rw, node, "Sqrt", IDS(emit_sum(rw, node, aligned(rw, node, 4, 1), epsilon)));
    const ValueId factor = emit(rw, node, "Div", IDS(aligned(rw, node, 1, 1), deviation));
    const ValueId centred = emit(rw, node, "Sub", IDS(x, aligned(rw, node, 3, 1)));
    const ValueId scaled = emit(rw, node, "Mul", IDS(centred, factor));
    rewrite_as(rw, node, op_find("Add"), IDS(scaled, aligned(rw, node, 2, 1)));
}

static bool add_ports(Graph *graph, ValueList *ports, size_t count, Error *err)
{
    for (size_t i = 0; i < count; i++) {
        const ValueId id = graph_add_value(graph, "", err);
        if (id == NO_VALUE || !value_list_add(ports, id, err))
            return false;
    }
    return true;
}

/* Opset 8's Scan has a batch on axis 0 of everything, so it becomes the body of a Scan of that. */
static void scan_batch(Rewriter *rw, Node *node)
{
    size_t count;
    const int64_t *directions = node_ints(node, "directions", &count);
    Graph *each = graph_add_subgraph(rw->graph, rw->err);
    Attribute *body = each ? arena_alloc(&each->arena, 1, sizeof *body, rw->err) : NULL;
    if (!rewrite_check(rw, body && add_ports(each, &each->inputs, node->input_count, rw->err) &&
                               add_ports(each, &each->outputs, node->output_count, rw->err)))
        return;
    node->opset = EMITTED_OPSET;
    Node inner = *node;
    inner.inputs = each->inputs.ids;
    inner.outputs = each->outputs.ids;
    rewrite_set_ints(rw, &inner, "scan_input_directions", directions, count);
    if (rw->failed || !rewrite_check(rw, graph_add_node(each, &inner, rw->err)))
        return;
    *body = (Attribute){.name = "body", .graph = each};
    node->attributes = body;
    node->attribute_count = 1;
    rewrite_set_int(rw, node, "num_scan_inputs",
                    (int64_t)(node->input_count - node->capture_count));
}

/* Before opset 7, some operators lined their inputs up from an axis, and not from the right. */
static bool lines_up(const Node *node)
{
    return node->opset < 7 && node->input_count == 2 && node->inputs[0] != NO_VALUE &&
           node->inputs[1] != NO_VALUE &&
           ((node_int(node, "broadcast", 0) && node_attribute(node, "axis")) ||
            node_is(node, "PRelu"));
}

void update_old_forms(Rewriter *rw, Node *node)
{
    static const OperatorRule rules[] = {
        {"Affine", affine},
        {"Crop", crop},
        {"DynamicSlice", slice},
        {"ImageScaler", scale},
        {"ParametricSoftplus", scaled_function},
        {"Scale", scale},
        {"ScaledTanh", scaled_function},
        {0},
    };
    if (lines_up(node))
        node->inputs[1] = aligned(rw, node, 1, node_int(node, "axis", 1));
    else if (node_is(node, "BatchNormalization") && node_int(node, "spatial", 1) == 0)
        spell_batch_norm(rw, node);
    else if (node_is(node, "Scan") && node->opset < 9)
        scan_batch(rw, node);
    else
        apply_listed(rw, node, rules);
}
