#pragma once

#include "engine/graph/graph.h"

enum {
    ONNX_NEWEST_OPSET = 26
};

/* Imports an .onnx file as it is written, for graph_compile to finish. A model with anything
 * unsupported is refused, with every missing operator listed.
 *
 * Initializers and Constant nodes become constants, and local functions are inlined. A subgraph is
 * closed: it has its own copy of each outer constant that it reads, and other outer values are the
 * last inputs both of it and of its node. */
Graph *onnx_import(const char *path, Error *err);

/* The same, but inputs that have small initializers stay inputs, with those for defaults. */
Graph *onnx_import_with_defaults(const char *path, Error *err);

/* Likewise, for describing a model. After a failure *out is NULL, or a graph that cannot run but
 * still has to be freed; with ERR_UNSUPPORTED, it has what could be read of the inputs and outputs.
 */
bool onnx_import_partly(const char *path, Graph **out, Error *err);
