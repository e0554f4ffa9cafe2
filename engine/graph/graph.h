/* A network as values and the nodes that compute them, in running order. Checkpoint builders and
 * the ONNX importer both make one. It is read-only once planned, but for `mixes_rows`. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/ops/op.h"

typedef struct {
    const char *name;
    Tensor tensor;  /* a constant, when it has data; else the type and shape as far as declared */
    bool owns_data; /* released with free() */
    bool may_be_double; /* as far as passes can tell */
    size_t last_use;    /* set by graph_plan: the node after which its buffer can be reused */
    int row_axis; /* of an input or output in a joined run; NO_AXIS for an input that all share */
    const Tensor *keys; /* NULL, or what each place of its last axis stands for, such as a class */
} Value;

typedef struct {
    ValueId *ids;
    size_t count;
    size_t capacity;
} ValueList;

struct Graph {
    Arena arena; /* names, node arrays, params and packed weights */
    Value *values;
    size_t value_count;
    size_t value_capacity;
    Node *nodes;
    size_t node_count;
    size_t node_capacity;
    ValueList inputs;
    ValueList outputs;
    Tensor *defaults; /* for its last inputs, which a request may leave out */
    size_t default_count;
    size_t widest_node; /* set by graph_plan: the most inputs or outputs that a node has */
    Graph *subgraphs;   /* those that it owns, linked by `next` */
    Graph *next;
    atomic_bool mixes_rows; /* a joined run has found so, and more would only be wasted */
};

Graph *graph_create(Error *err);

/* An empty graph that is freed with `graph`, for an attribute of one of its nodes. */
Graph *graph_add_subgraph(Graph *graph, Error *err);

/* Accepts NULL. */
void graph_free(Graph *graph);

/* Adds a value of unknown type and shape, copying its name. Gives NO_VALUE on failure. */
ValueId graph_add_value(Graph *graph, const char *name, Error *err);

/* Appends a node, copying its name and its lists of inputs and outputs, after checking their
 * lengths against its operator. Attributes and params must last as long as the graph. */
bool graph_add_node(Graph *graph, const Node *node, Error *err);

bool value_list_add(ValueList *list, ValueId id, Error *err);

/* What the graph declares of a value, such as graph->inputs.ids[i]. */
TensorSpec graph_spec(const Graph *graph, ValueId id);

/* The memory that its weights take, with those of its subgraphs. */
size_t graph_bytes(const Graph *graph);

/* The memory plan: finds each value's last use. It holds for any shapes, as buffers come from a
 * pool by capacity. Call it once the nodes are final. */
void graph_plan(Graph *graph);
