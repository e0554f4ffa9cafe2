#include "engine/base/memory.h"
#include "engine/graph/executor.h"
#include "engine/graph/passes/passes.h"

enum {
    MOST_GROWTH = 4,            /* of a folded node's outputs over its inputs, as of int8 to FP32 */
    SMALL_BYTES = 4 * MEBIBYTE, /* allowed beyond that */
};

static bool prepare(const Graph *graph, Node *node, const Packer *packer, Error *err)
{
    if (node->op->check && !node->op->check(node, err))
        return false;
    if (!node->op->prepare)
        return true;
    const Tensor **constants = mem_alloc(node->input_count, sizeof *constants, err);
    if (!constants)
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] != NO_VALUE && graph->values[node->inputs[i]].tensor.data)
            constants[i] = &graph->values[node->inputs[i]].tensor;
    }
    const bool prepared = node->op->prepare(node, constants, packer, err);
    free(constants);
    return prepared;
}

void prepare_node(Rewriter *rw, Node *node)
{
    rewrite_check(rw, prepare(rw->graph, node, rw->packer, rw->err));
}

static bool can_fold(const Rewriter *rw, const Node *node, size_t *input_bytes)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const Tensor *constant = match_constant(rw, node->inputs[i]);
        if (!constant && node->inputs[i] != NO_VALUE)
            return false;
        *input_bytes += constant ? tensor_bytes(constant) : 0;
    }
    /* Channels may not have been moved yet. */
    return node_is_plain(node) && node->op->channels_last == 0;
}

/* Gives `alone` values that borrow from these, and renumbers them. */
static bool borrow_values(const Graph *graph, Graph *alone, ValueId *ids, size_t count, Error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == NO_VALUE)
            continue;
        const Tensor *tensor = &graph->values[ids[i]].tensor;
        ids[i] = graph_add_value(alone, "", err);
        if (ids[i] == NO_VALUE)
            return false;
        alone->values[ids[i]].tensor = *tensor;
    }
    return true;
}

/* Makes `alone` a graph of just this node, whose outputs are those that the node does not omit. */
static bool isolate(const Rewriter *rw, const Node *node, Graph *alone, Error *err)
{
    if (!graph_add_node(alone, node, err))
        return false;
    Node *copy = &alone->nodes[0];
    const Packer packer = {
        .kernels = rw->packer->kernels, .arena = &alone->arena, .team = rw->packer->team};
    if (!borrow_values(rw->graph, alone, copy->inputs, copy->input_count, err) ||
        !borrow_values(rw->graph, alone, copy->outputs, copy->output_count, err) ||
        !prepare(alone, copy, &packer, err))
        return false;
    for (size_t i = 0; i < copy->output_count; i++) {
        if (copy->outputs[i] != NO_VALUE && !value_list_add(&alone->outputs, copy->outputs[i], err))
            return false;
    }
    graph_plan(alone);
    return true;
}

static void keep_results(Rewriter *rw, Node *node, const Execution *execution)
{
    size_t next = 0;
    for (size_t i = 0; i < node->output_count && !rw->failed; i++) {
        if (node->outputs[i] == NO_VALUE)
            continue;
        const Tensor *result = execution_output(execution, next++);
        Value *value = &rw->graph->values[node->outputs[i]];
        value->owns_data = rewrite_check(rw, tensor_clone(result, &value->tensor, rw->err));
        rw->spare_bytes -= size_min(rw->spare_bytes, tensor_bytes(result));
    }
    node->op = NULL;
}

void fold_constants(Rewriter *rw, Node *node)
{
    if (node_is(node, "Identity")) {
        rewrite_bypass(rw, node, node->inputs[0]);
        return;
    }
    size_t input_bytes = 0;
    if (!can_fold(rw, node, &input_bytes) || input_bytes >= rw->spare_bytes)
        return;

    /* A node that fails here is kept: it may be too large, or in a branch that never runs. */
    Error err;
    Workspace workspace = {.kernels = rw->packer->kernels, .team = rw->packer->team};
    workspace.pool.limit = size_min(MOST_GROWTH * input_bytes + SMALL_BYTES, rw->spare_bytes);
    Graph *alone = graph_create(&err);
    Execution *execution =
        alone && isolate(rw, node, alone, &err) ? execution_create(alone, &workspace, &err) : NULL;
    if (execution) {
        execution_start(execution, NULL, NULL);
        if (execution_finish(execution, &err))
            keep_results(rw, node, execution);
    }
    execution_free(execution);
    pool_trim(&workspace.pool);
    graph_free(alone);
}
