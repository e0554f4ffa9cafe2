#include "engine/graph/reshape_ports.h"

#include <string.h>

#include "engine/ops/registry.h"

enum {
    RESHAPE_OPSET = 14
};

static bool make_shape(PortSizes sizes, bool has_batch, Shape *out, Error *err)
{
    if (sizes.count + has_batch > MAX_RANK)
        return error_set(err, ERR_UNSUPPORTED, "it has over %d axes", MAX_RANK);
    *out = (Shape){has_batch, {UNKNOWN_DIM}};
    for (size_t i = 0; i < sizes.count; i++)
        out->dims[out->rank++] = sizes.sizes[i];
    return true;
}

/* Appends a Reshape, which copies the size of the batch and infers any other that may vary. */
static bool add_reshape(Graph *graph, ValueId from, ValueId to, Shape shape, bool has_batch,
                        Error *err)
{
    if (has_batch)
        shape.dims[0] = 0;
    const ValueId sizes = graph_add_value(graph, "shape", err);
    const Tensor list = {DTYPE_I64, shape_vector((size_t)shape.rank), shape.dims};
    if (sizes == NO_VALUE || !tensor_clone(&list, &graph->values[sizes].tensor, err))
        return false;
    graph->values[sizes].owns_data = true;
    const Node node = {.op = op_find("Reshape"),
                       .name = graph->values[to].name,
                       .opset = RESHAPE_OPSET,
                       .inputs = (ValueId[]){from, sizes},
                       .input_count = 2,
                       .outputs = &to,
                       .output_count = 1};
    return graph_add_node(graph, &node, err);
}

static void move_last_node_first(Graph *graph)
{
    const Node last = graph->nodes[graph->node_count - 1];
    memmove(graph->nodes + 1, graph->nodes, (graph->node_count - 1) * sizeof last);
    graph->nodes[0] = last;
}

static ValueId *find_port(Graph *graph, const PortReshape *reshape)
{
    const ValueList *ports = reshape->is_output ? &graph->outputs : &graph->inputs;
    const size_t count = ports->count - (reshape->is_output ? 0 : graph->default_count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(graph->values[ports->ids[i]].name, reshape->name) == 0)
            return &ports->ids[i];
    }
    return NULL;
}

static bool reshape_port(Graph *graph, const PortReshape *reshape, Error *err)
{
    Shape served, own;
    ValueId *port = find_port(graph, reshape);
    if (!port)
        return error_set(err, ERR_BAD_MODEL, "the network has none of that name");
    if (!make_shape(reshape->served, reshape->has_batch, &served, err) ||
        !make_shape(reshape->own, reshape->has_batch, &own, err))
        return false;
    const ValueId inner = *port;
    const Tensor declared = graph->values[inner].tensor;
    if (!reshape->is_output && !shape_fits(&own, &declared.shape))
        return error_set(err, ERR_BAD_MODEL, "it gives %s, but the network takes %s",
                         shape_text(&own).text, shape_text(&declared.shape).text);
    const ValueId outer = graph_add_value(graph, reshape->name, err);
    if (outer == NO_VALUE)
        return false;
    *port = outer;
    tensor_describe(&graph->values[outer].tensor, declared.dtype, &served);
    if (reshape->is_output)
        return add_reshape(graph, inner, outer, served, reshape->has_batch, err);
    if (!add_reshape(graph, outer, inner, own, reshape->has_batch, err))
        return false;
    move_last_node_first(graph);
    return true;
}

bool graph_reshape_ports(Graph *graph, const PortReshape *reshapes, Error *err)
{
    for (const PortReshape *reshape = reshapes; reshape; reshape = reshape->next) {
        if (!reshape_port(graph, reshape, err))
            return error_prefix(err, "'reshape' of %s '%.200s'",
                                reshape->is_output ? "output" : "input", reshape->name);
    }
    return true;
}
