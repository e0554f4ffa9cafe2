#pragma once

#include "engine/base/file.h"

/* Gives the real path of a model's external data, and refuses one outside the model's folder. A
 * link may also lead to the folder where the model file itself really is, or into its hub cache. */
bool onnx_locate_external(const char *model, const char *location, Path *out, Error *err);
