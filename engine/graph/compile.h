#pragma once

#include "engine/graph/graph.h"

/* Makes an imported graph ready to run: folds constants, fuses nodes, calls each operator's
 * `prepare`, drops what is unused and plans memory. `team` may be NULL. */
bool graph_compile(Graph *graph, const Kernels *kernels, Team *team, Error *err);
