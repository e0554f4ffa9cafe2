#pragma once

#include "engine/base/buffer.h"
#include "engine/graph/graph.h"

/* Appends a titled list of how often a graph and its subgraphs use each operator. */
bool graph_census(const char *title, const Graph *graph, Buffer *out, Error *err);
