#pragma once

#include "engine/graph/graph.h"

/* Imports an .onnx file as it is written, for graph_compile to finish. A model with anything
 * unsupported is refused, with every missing operator listed. */
Graph *onnx_import(const char *path, Error *err);
