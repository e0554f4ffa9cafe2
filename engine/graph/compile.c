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

static bool compile(Graph *graph, const Rewriter *outer, bool is_subgraph);

static void compile_subgraphs(Rewriter *rw, Node *node)
{
    for (size_t i = 0; i < node->attribute_count && !rw->failed; i++) {
        if (node->attributes[i].graph)
            rewrite_check(rw, compile(node->attributes[i].graph, rw, true));
    }
}

static Rule *const passes[] = {
    /* Reduce the graph to what can run. */
    refuse_doubles, note_steps, expand_cast_products, expand_operators, fold_constants,
    merge_repeats,
    /* Fuse it. The second folding moves the channels of weights. */
    fuse_gelu, fuse_norms, simplify_reshapes, simplify_transposes, fuse_attention, fuse_weights,
    place_channels, fold_constants, fuse_epilogues, multiply_bytes, merge_repeats,
    /* Pack it. */
    compile_subgraphs, prepare_node, join_projections};

static bool compile(Graph *graph, const Rewriter *outer, bool is_subgraph)
{
    const Packer packer = {
        .kernels = outer->packer->kernels, .arena = &graph->arena, .team = outer->packer->team};
    Rewriter rw = {.graph = graph,
                   .packer = &packer,
                   .is_subgraph = is_subgraph,
                   .widens = outer->widens,
                   .err = outer->err};
    if (rw.widens) {
        widen_constants(&rw);
        rewrite_sweep(&rw, widen_halves);
    }
    rw.spare_bytes =
        FOLDED_MULTIPLE * constant_bytes(graph) + (is_subgraph ? MEBIBYTE : FOLDED_EXTRA_BYTES);
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        rewrite_sweep(&rw, passes[i]);
    free(rw.uses);
    if (!rw.failed)
        graph_plan(graph);
    return !rw.failed;
}

bool graph_compile(Graph *graph, const Kernels *kernels, Team *team, Error *err)
{
    const Rewriter top = {.packer = &(Packer){.kernels = kernels, .team = team},
                          .widens = needs_widening(graph),
                          .err = err};
    return compile(graph, &top, false);
}
