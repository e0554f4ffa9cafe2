#pragma once

#include "engine/graph/graph.h"

/* Refuses a compiled graph that would refuse every request, for a type or a form of an operator
 * that shows only when it runs. It goes through the graph on small inputs of zeros, and skips all
 * large work, so it is quick; what it cannot reach that way, it accepts. */
bool graph_try(const Graph *graph, const Kernels *kernels, Error *err);
