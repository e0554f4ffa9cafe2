#include "engine/graph/passes/rewrite.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/ops/matmul/rhs.h"

#define NO_NODE SIZE_MAX

struct ValueUse {
    size_t producer; /* among the nodes that the sweep has passed */
    size_t readers;  /* never too few: a node that is left unread counts until the sweep ends */
    ValueId stand_in;
    bool is_output;
};

static void add_readers(Rewriter *rw, const ValueId *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] != NO_VALUE)
            rw->uses[ids[i]].readers++;
    }
}

static void free_if_unread(Rewriter *rw, ValueId id)
{
    Value *value = &rw->graph->values[id];
    if (rw->uses[id].readers > 0 || !value->owns_data)
        return;
    prepack_cache_forget(rw->packer->prepacked, value->tensor.data);
    mem_free_pages(value->tensor.data, tensor_bytes(&value->tensor));
    value->tensor.data = NULL;
    value->owns_data = false;
}

static bool is_read(const Rewriter *rw, const Node *node)
{
    for (size_t i = 0; i < node->output_count; i++) {
        if (match_readers(rw, node->outputs[i]) > 0)
            return true;
    }
    return false;
}

/* Counts readers afresh, and drops the nodes and constants that no output depends on. */
static bool prune(Rewriter *rw)
{
    Graph *graph = rw->graph;
    if (!ARRAY_RESERVE(rw->uses, rw->use_capacity, graph->value_count + 1, rw->err))
        return false;
    for (size_t i = 0; i < graph->value_count; i++)
        rw->uses[i] = (ValueUse){.producer = NO_NODE, .stand_in = (ValueId)i};
    add_readers(rw, graph->outputs.ids, graph->outputs.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        rw->uses[graph->outputs.ids[i]].is_output = true;

    size_t first = graph->node_count;
    for (size_t i = graph->node_count; i-- > 0;) {
        if (!is_read(rw, &graph->nodes[i]))
            continue;
        add_readers(rw, graph->nodes[i].inputs, graph->nodes[i].input_count);
        graph->nodes[--first] = graph->nodes[i];
    }
    graph->node_count -= first;
    if (first > 0)
        memmove(graph->nodes, graph->nodes + first, graph->node_count * sizeof(Node));
    for (size_t i = 0; i < graph->value_count; i++)
        free_if_unread(rw, (ValueId)i);
    return true;
}

static ValueId new_value(Rewriter *rw, const char *name)
{
    if (rw->failed || !rewrite_check(rw, ARRAY_RESERVE(rw->uses, rw->use_capacity,
                                                       rw->graph->value_count + 1, rw->err)))
        return NO_VALUE;
    const ValueId id = graph_add_value(rw->graph, name, rw->err);
    if (rewrite_check(rw, id != NO_VALUE))
        rw->uses[id] = (ValueUse){.producer = NO_NODE, .stand_in = id};
    return id;
}

static void append(Rewriter *rw, const Node *node)
{
    Graph *graph = rw->graph;
    if (rw->failed || !rewrite_check(rw, ARRAY_RESERVE(graph->nodes, graph->node_capacity,
                                                       graph->node_count + 1, rw->err)))
        return;
    add_readers(rw, node->inputs, node->input_count);
    rw->uses[node->outputs[0]].producer = graph->node_count;
    graph->nodes[graph->node_count++] = *node;
}

/* `before` has room for the node's inputs. */
static void visit(Rewriter *rw, Rule *rule, Node *node, ValueId *before)
{
    const char *op = node->op->name;
    const size_t count = node->input_count;
    for (size_t i = 0; i < count; i++) {
        if (node->inputs[i] != NO_VALUE)
            node->inputs[i] = rw->uses[node->inputs[i]].stand_in;
        before[i] = node->inputs[i];
    }
    /* Rules and operators count on the first output, even where only later ones are read. */
    if (node->outputs[0] == NO_VALUE)
        node->outputs[0] = new_value(rw, node->name);
    if (!rw->failed)
        rule(rw, node);
    if (node->op)
        append(rw, node);
    if (rw->failed) {
        error_format_prefix(rw->err, "node '%s' (%s)", node->name, op);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (before[i] != NO_VALUE) {
            rw->uses[before[i]].readers--;
            free_if_unread(rw, before[i]);
        }
    }
}

bool rewrite_sweep(Rewriter *rw, Rule *rule)
{
    Graph *graph = rw->graph;
    if (rw->failed || !rewrite_check(rw, prune(rw)))
        return false;
    Node *nodes = graph->nodes;
    const size_t count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = graph->node_capacity = 0;

    ValueList before = {0};
    for (size_t i = 0; i < count && !rw->failed; i++) {
        if (rewrite_check(
                rw, ARRAY_RESERVE(before.ids, before.capacity, nodes[i].input_count + 1, rw->err)))
            visit(rw, rule, &nodes[i], before.ids);
    }
    string_map_free(&rw->seen);
    rw->seen = (StringMap){0};
    arena_free(&rw->keys);
    free(before.ids);
    free(nodes);
    return !rw->failed && rewrite_check(rw, prune(rw));
}

Node *match_producer(const Rewriter *rw, ValueId id)
{
    if (id == NO_VALUE || rw->uses[id].producer == NO_NODE)
        return NULL;
    return &rw->graph->nodes[rw->uses[id].producer];
}

size_t match_readers(const Rewriter *rw, ValueId id)
{
    return id == NO_VALUE ? 0 : rw->uses[id].readers;
}

const Tensor *match_constant(const Rewriter *rw, ValueId id)
{
    const Tensor *tensor = id == NO_VALUE ? NULL : &rw->graph->values[id].tensor;
    return tensor && tensor->data ? tensor : NULL;
}

/* `size` bytes of `data`, then `room` zeroed ones, in the graph's arena. */
static void *keep(Rewriter *rw, const void *data, size_t size, size_t room)
{
    void *copy = rw->failed ? NULL : arena_alloc(&rw->graph->arena, size + room, 1, rw->err);
    if (rewrite_check(rw, copy) && size > 0)
        memcpy(copy, data, size);
    return copy;
}

void rewrite_as(Rewriter *rw, Node *node, const OpDef *op, Ids inputs)
{
    ValueId *ids = keep(rw, inputs.ids, inputs.count * sizeof(ValueId), 0);
    if (!ids)
        return;
    node->op = op;
    node->inputs = ids;
    node->input_count = inputs.count;
    node->attributes = NULL;
    node->attribute_count = 0;
    node->params = NULL;
}

void rewrite_absorb(Rewriter *rw, Node *node, const Node *producer)
{
    ValueId *outputs = node->outputs;
    *node = *producer;
    node->outputs = outputs;
    node->output_count = 1;
    ValueId *inputs = keep(rw, producer->inputs, producer->input_count * sizeof(ValueId), 0);
    node->inputs = inputs ? inputs : producer->inputs;
}

void rewrite_set_input(Rewriter *rw, Node *node, size_t index, ValueId id)
{
    const size_t count = size_max(node->input_count, index + 1);
    ValueId *ids = keep(rw, NULL, 0, count * sizeof *ids);
    if (!ids)
        return;
    for (size_t i = 0; i < count; i++)
        ids[i] = i == index ? id : node_input(node, i);
    node->inputs = ids;
    node->input_count = count;
}

void rewrite_add_output(Rewriter *rw, Node *node, ValueId id)
{
    ValueId *ids = keep(rw, node->outputs, node->output_count * sizeof id, sizeof id);
    if (!ids)
        return;
    ids[node->output_count++] = id;
    node->outputs = ids;
}

void rewrite_set_attribute(Rewriter *rw, Node *node, const char *name, const Tensor *value)
{
    void *data = keep(rw, value->data, tensor_bytes(value), 0);
    if (!data)
        return;
    const Attribute *old = node_attribute(node, name);
    const size_t index = old ? (size_t)(old - node->attributes) : node->attribute_count;
    Attribute *all = keep(rw, node->attributes, node->attribute_count * sizeof *all, sizeof *all);
    if (!all)
        return;
    all[index] = (Attribute){.name = name, .value = {value->dtype, value->shape, data}};
    node->attributes = all;
    node->attribute_count += !old;
}

void rewrite_set_float(Rewriter *rw, Node *node, const char *name, float value)
{
    rewrite_set_attribute(rw, node, name, &(Tensor){.dtype = DTYPE_F32, .data = &value});
}

void rewrite_set_ints(Rewriter *rw, Node *node, const char *name, const int64_t *values,
                      size_t count)
{
    rewrite_set_attribute(rw, node, name,
                          &(Tensor){DTYPE_I64, shape_vector(count), (void *)values});
}

void rewrite_set_int(Rewriter *rw, Node *node, const char *name, int64_t value)
{
    rewrite_set_ints(rw, node, name, &value, 1);
}

void rewrite_set_params(Rewriter *rw, Node *node, const void *params, size_t size)
{
    node->params = keep(rw, params, size, 0);
}

ValueId rewrite_emit_copy(Rewriter *rw, const Node *node)
{
    Node copy = *node;
    copy.inputs = keep(rw, node->inputs, node->input_count * sizeof(ValueId), 0);
    copy.outputs = keep(rw, node->outputs, node->output_count * sizeof(ValueId), 0);
    const ValueId id = new_value(rw, node->name);
    if (rw->failed)
        return NO_VALUE;
    copy.outputs[0] = id;
    append(rw, &copy);
    return rw->failed ? NO_VALUE : id;
}

ValueId rewrite_emit(Rewriter *rw, const Node *origin, const OpDef *op, Ids inputs)
{
    for (size_t i = 0; i < op->min_inputs && !rw->failed; i++) {
        if (i >= inputs.count || inputs.ids[i] == NO_VALUE)
            rewrite_check(rw, error_set(rw->err, ERR_BAD_MODEL, "it lacks an input"));
    }
    Node node = *origin;
    node.output_count = 1;
    rewrite_as(rw, &node, op, inputs);
    return rewrite_emit_copy(rw, &node);
}

ValueId rewrite_emit_cast(Rewriter *rw, const Node *origin, ValueId id, int64_t onnx_type)
{
    const ValueId cast = rewrite_emit(rw, origin, op_find("Cast"), IDS(id));
    rewrite_set_int(rw, match_producer(rw, cast), "to", onnx_type);
    return cast;
}

ValueId rewrite_emit_output(Rewriter *rw, ValueId id)
{
    const ValueId added = new_value(rw, "output");
    if (!rw->failed)
        rewrite_add_output(rw, match_producer(rw, id), added);
    return added;
}

void rewrite_emit_now(Rewriter *rw, Node *node)
{
    append(rw, node);
    node->op = NULL;
}

Node *rewrite_follow(Rewriter *rw, const Node *emitted, size_t output, const OpDef *op)
{
    return rewrite_follow_with(rw, emitted, output, op, NO_VALUE);
}

Node *rewrite_follow_with(Rewriter *rw, const Node *emitted, size_t output, const OpDef *op,
                          ValueId second)
{
    const ValueId between = new_value(rw, emitted->name);
    Node follower = {.name = emitted->name, .opset = emitted->opset, .output_count = 1};
    follower.outputs = keep(rw, &emitted->outputs[output], sizeof(ValueId), 0);
    rewrite_as(rw, &follower, op, second == NO_VALUE ? IDS(between) : IDS(between, second));
    if (rw->failed)
        return NULL;
    rw->uses[between].producer = rw->uses[emitted->outputs[output]].producer;
    emitted->outputs[output] = between;
    append(rw, &follower);
    return rw->failed ? NULL : match_producer(rw, follower.outputs[0]);
}

ValueId rewrite_constant(Rewriter *rw, const Tensor *tensor)
{
    const Tensor source = *tensor; /* which may lie among the values that are about to move */
    const ValueId id = new_value(rw, "constant");
    if (rw->failed)
        return NO_VALUE;
    Value *value = &rw->graph->values[id];
    value->owns_data = rewrite_check(rw, tensor_clone(&source, &value->tensor, rw->err));
    return value->owns_data ? id : NO_VALUE;
}

void rewrite_bypass(Rewriter *rw, Node *node, ValueId id)
{
    if (rw->failed)
        return;
    ValueUse *use = &rw->uses[node->outputs[0]];
    if (use->is_output) { /* which keeps its name */
        node->output_count = 1;
        rewrite_as(rw, node, op_find("Identity"), IDS(id));
        return;
    }
    use->stand_in = id;
    rw->uses[id].readers += use->readers;
    node->op = NULL;
}

void rewrite_replace(Rewriter *rw, Node *node, Ids ids)
{
    for (size_t i = 0; i < node->output_count && !rw->failed; i++) {
        if (match_readers(rw, node->outputs[i]) == 0)
            continue;
        if (i >= ids.count || ids.ids[i] == NO_VALUE) {
            rewrite_check(
                rw, error_set(rw->err, ERR_UNSUPPORTED, "its output %zu is unsupported", i + 1));
            return;
        }
        Node single = *node;
        single.outputs += i;
        rewrite_bypass(rw, &single, ids.ids[i]);
        if (single.op)
            append(rw, &single);
    }
    node->op = NULL;
}
