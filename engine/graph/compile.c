#include "engine/graph/compile.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/matmul/rhs.h"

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

/* Operators trust what passes tell them. */
static void refuse_pass_attributes(Rewriter *rw, Node *node)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        const char *name = node->attributes[i].name;
        if (strncmp(name, PASS_PREFIX, strlen(PASS_PREFIX)) == 0)
            rewrite_check(
                rw, error_set(rw->err, ERR_BAD_MODEL, "the attribute name '%s' is reserved", name));
    }
}

static void compile_subgraphs(Rewriter *rw, Node *node);

static Rule *const passes[] = {
    /* Reduce the graph to what can run. Merging before a fold keeps shared weights shared. */
    refuse_pass_attributes, update_old_forms, spell_microsoft_layers, spell_microsoft_attention,
    lower_doubles, note_weight_scales, decompose_cast_products, decompose_operators, split_einsums,
    merge_repeats, fold_constants, merge_repeats, relax_integer_products, keep_texts_apart,
    /* Fuse it. The second folding moves the channels of weights. */
    fuse_gelu, fuse_norms, simplify_reshapes, simplify_transposes, fuse_attention, fuse_weights,
    assign_layouts, merge_repeats, fold_constants, fuse_epilogues, fuse_int8, fuse_quantizing,
    keep_channels_first, merge_repeats,
    /* Pack it. */
    compile_subgraphs, prepare_node, join_projections, join_separable};

/* `holder` is the node of `outer` that has this graph, or NULL for the model's own. */
static bool compile(Graph *graph, Rewriter *outer, const Node *holder)
{
    Packer packer = *outer->packer;
    packer.arena = &graph->arena;
    Rewriter rw = {.graph = graph,
                   .packer = &packer,
                   .spare_bytes = outer->spare_bytes,
                   .is_subgraph = holder != NULL,
                   .widens = outer->widens,
                   .err = outer->err};
    if (rw.widens)
        widen_constants(&rw);
    rw.spare_bytes += FOLDED_MULTIPLE * constant_bytes(graph);
    if (holder)
        lend_constants(outer, holder, graph);
    if (rw.widens)
        rewrite_sweep(&rw, widen_halves);
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        rewrite_sweep(&rw, passes[i]);
    outer->spare_bytes = rw.spare_bytes;
    free(rw.uses);
    if (!rw.failed)
        graph_plan(graph);
    return !rw.failed;
}

static void compile_subgraphs(Rewriter *rw, Node *node)
{
    for (size_t i = 0; i < node->attribute_count && !rw->failed; i++) {
        if (node->attributes[i].graph)
            rewrite_check(rw, compile(node->attributes[i].graph, rw, node));
    }
    drop_unread_captures(rw, node);
}

bool graph_compile(Graph *graph, const Kernels *kernels, Team *team, Error *err)
{
    PrepackCache prepacked = {0};
    Rewriter top = {.packer = &(Packer){.kernels = kernels, .team = team, .prepacked = &prepacked},
                    .spare_bytes = FOLDED_EXTRA_BYTES,
                    .widens = needs_widening(graph),
                    .err = err};
    const bool compiled = compile(graph, &top, NULL);
    prepack_cache_free(&prepacked);
    return compiled;
}
