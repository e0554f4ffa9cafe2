#include "engine/graph/graph.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/graph/row_rules.h"
#include "engine/ops/text/texts.h"

Graph *graph_create(Error *err)
{
    return mem_alloc(1, sizeof(Graph), err);
}

Graph *graph_add_subgraph(Graph *graph, Error *err)
{
    Graph *subgraph = graph_create(err);
    if (subgraph) {
        subgraph->next = graph->subgraphs;
        graph->subgraphs = subgraph;
    }
    return subgraph;
}

void graph_free(Graph *graph)
{
    if (!graph)
        return;
    while (graph->subgraphs) {
        Graph *subgraph = graph->subgraphs;
        graph->subgraphs = subgraph->next;
        graph_free(subgraph);
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        if (graph->values[i].owns_data)
            free(graph->values[i].tensor.data);
    }
    free(graph->values);
    free(graph->nodes);
    free(graph->inputs.ids);
    free(graph->outputs.ids);
    arena_free(&graph->arena);
    free(graph);
}

ValueId graph_add_value(Graph *graph, const char *name, Error *err)
{
    const char *copy = arena_copy(&graph->arena, name, strlen(name), err);
    if (!copy || !ARRAY_RESERVE(graph->values, graph->value_capacity, graph->value_count + 1, err))
        return NO_VALUE;
    graph->values[graph->value_count] = (Value){.name = copy, .tensor.shape.rank = UNKNOWN_RANK};
    return (ValueId)graph->value_count++;
}

static bool check_counts(const Node *node, Error *err)
{
    const OpDef *op = node->op;
    for (size_t i = 0; i < op->min_inputs; i++) {
        if (i >= node->input_count || node->inputs[i] == NO_VALUE)
            return error_set(err, ERR_BAD_MODEL, "node '%s' (%s) lacks its input %zu", node->name,
                             op->name, i + 1);
    }
    if (node->input_count > op->max_inputs || node->output_count > op->max_outputs)
        return error_set(err, ERR_BAD_MODEL,
                         "node '%s' (%s) cannot have %zu inputs and %zu outputs", node->name,
                         op->name, node->input_count, node->output_count);
    return true;
}

bool graph_add_node(Graph *graph, const Node *node, Error *err)
{
    if (!check_counts(node, err) ||
        !ARRAY_RESERVE(graph->nodes, graph->node_capacity, graph->node_count + 1, err))
        return false;
    Arena *arena = &graph->arena;
    Node copy = *node;
    copy.name = arena_copy(arena, node->name, strlen(node->name), err);
    copy.inputs = arena_copy(arena, node->inputs, node->input_count * sizeof(ValueId), err);
    copy.outputs = arena_copy(arena, node->outputs, node->output_count * sizeof(ValueId), err);
    if (!copy.name || !copy.inputs || !copy.outputs)
        return false;
    graph->nodes[graph->node_count++] = copy;
    return true;
}

bool value_list_add(ValueList *list, ValueId id, Error *err)
{
    if (!ARRAY_RESERVE(list->ids, list->capacity, list->count + 1, err))
        return false;
    list->ids[list->count++] = id;
    return true;
}

TensorSpec graph_spec(const Graph *graph, ValueId id)
{
    const Value *value = &graph->values[id];
    return (TensorSpec){value->name, value->tensor.dtype, value->tensor.shape};
}

size_t graph_bytes(const Graph *graph)
{
    size_t bytes = graph->arena.bytes;
    for (size_t i = 0; i < graph->value_count; i++)
        bytes += graph->values[i].owns_data ? tensor_bytes(&graph->values[i].tensor) : 0;
    for (const Graph *subgraph = graph->subgraphs; subgraph; subgraph = subgraph->next)
        bytes += graph_bytes(subgraph);
    return bytes;
}

static void mark_use(Graph *graph, const ValueId *ids, size_t count, size_t node)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] != NO_VALUE)
            graph->values[ids[i]].last_use = node;
    }
}

void graph_plan(Graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        Node *node = &graph->nodes[i];
        node->row_rule = row_rule_of(node->op);
        mark_use(graph, node->inputs, node->input_count, i);
        mark_use(graph, node->outputs, node->output_count, i);
        graph->widest_node =
            size_max(graph->widest_node, size_max(node->input_count, node->output_count));
    }
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (op_makes_texts(node->op))
            mark_use(graph, node->outputs, node->output_count, graph->node_count);
    }
    mark_use(graph, graph->outputs.ids, graph->outputs.count, graph->node_count);
}
