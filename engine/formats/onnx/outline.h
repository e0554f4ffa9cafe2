#pragma once

#include "engine/base/buffer.h"
#include "engine/base/file.h"

/* Copies a model's bytes to `out`, but for the raw data of large tensors, which get `raw_offset`
 * and `raw_size` instead. protobuf-c needs input that cannot change, and this gives it that without
 * a second copy of the weights. Gives false for a damaged file; the caller checks `out` too. */
bool onnx_outline(const FileBytes *file, Buffer *out);
