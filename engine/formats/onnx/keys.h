#pragma once

#include "engine/graph/graph.h"

/* Records what a node that has just been added tells of its values' keys. Maps are served as
 * tensors, so it also gives them the type and shape of those. */
void onnx_note_keys(Graph *graph, const Node *node);
