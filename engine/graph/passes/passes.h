/* The rules that graph_compile sweeps a graph with. Each keeps the result, to within rounding, for
 * every input that the graph accepted before. */
#pragma once

#include "engine/graph/passes/rewrite.h"

/* Computes nodes whose inputs are all constant, unless the result is large. */
void fold_constants(Rewriter *rw, Node *node);

/* Calls the operator's `prepare`. */
void prepare_node(Rewriter *rw, Node *node);
