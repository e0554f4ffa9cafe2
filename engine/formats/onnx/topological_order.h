#pragma once

#include "engine/formats/onnx/model_file.h"

/* The indices of the nodes, each after those that make its inputs and otherwise in the file's
 * order. The standard asks files for this, but some converters append nodes. The caller frees the
 * list. */
size_t *onnx_order_nodes(OnnxFile *file, Onnx__Node *const *nodes, size_t count);
