#pragma once

#include "engine/base/port_reshapes.h"
#include "engine/graph/graph.h"

/* Puts a Reshape at each of these inputs and outputs of a graph that is not yet compiled. */
bool graph_reshape_ports(Graph *graph, const PortReshape *reshapes, Error *err);
