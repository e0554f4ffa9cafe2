#pragma once

#include "engine/formats/weights/weight_files.h"

/* Opens the weights in a checkpoint folder: one file, or the shards that an index lists. `name` is
 * that of a safetensors file or index, or "" for the usual ones. */
bool weight_files_open(const char *folder, const char *name, WeightFiles *out, Error *err);
