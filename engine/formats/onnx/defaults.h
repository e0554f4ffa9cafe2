#pragma once

#include "engine/formats/onnx/scope.h"

/* Makes the constants that the file also lists as inputs into the graph's last inputs, with their
 * values for defaults. Call it once the initializers and the other inputs are read. */
bool onnx_open_defaults(Scope *scope, const Onnx__Graph *source);
