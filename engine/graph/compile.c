#include "engine/graph/compile.h"

#include "engine/base/memory.h"
#include "engine/graph/passes/passes.h"

enum {
    /* All that folding makes is bounded by a multiple of the model's constants, and some more. */
    FOLDED_MULTIPLE = 16,
    FOLDED_EXTRA_BYTES = 64 * MEBIBYTE,
};

static size_t constant_bytes(const Graph *graph)
{
    size_t bytes = 0;
    for (size_t i = 0; i < graph->value_count; i++) {
        if (graph->values[i].tensor.data)
            bytes += tensor_bytes(&graph->values[i].tensor);
    }
    return bytes;
}

static void compile_subgraphs(Rewriter *rw, Node *node)
{
    for (size_t i = 0; i < node->attribute_count && !rw->failed; i++) {
        Graph *subgraph = node->attributes[i].graph;
        if (subgraph)
            rewrite_check(rw,
                          graph_compile(subgraph, rw->packer->kernels, rw->packer->team, rw->err));
    }
}

bool graph_compile(Graph *graph, const Kernels *kernels, Team *team, Error *err)
{
    static Rule *const passes[] = {fold_constants, compile_subgraphs, prepare_node};
    const Packer packer = {kernels, &graph->arena, team};
    Rewriter rw = {.graph = graph, .packer = &packer, .err = err};
    rw.spare_bytes = FOLDED_MULTIPLE * constant_bytes(graph) + FOLDED_EXTRA_BYTES;
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        rewrite_sweep(&rw, passes[i]);
    free(rw.uses);
    if (!rw.failed)
        graph_plan(graph);
    return !rw.failed;
}
