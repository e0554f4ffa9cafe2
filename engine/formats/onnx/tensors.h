/* ONNX's tensors, attribute values and declared types, as Tensors. Something unsupported is noted
 * in the file and is no failure; it leaves *out as it was. */
#pragma once

#include "engine/formats/onnx/model_file.h"

/* The caller frees out->data; the text of strings goes in `arena`. With `consume`, the message may
 * lose its data and cannot be read again. */
bool onnx_read_tensor(OnnxFile *file, Onnx__Tensor *tensor, bool consume, Arena *arena,
                      Tensor *out);

/* Any attribute but a graph. All its data goes in `arena`. */
bool onnx_read_attribute(OnnxFile *file, const Onnx__Attribute *attribute, Arena *arena,
                         Tensor *out);

/* Sets the type and shape, as far as they are declared. */
bool onnx_read_type(OnnxFile *file, const Onnx__ValueInfo *info, Tensor *out);
