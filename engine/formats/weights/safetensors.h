#pragma once

#include "engine/formats/weights/weight_files.h"

/* Adds the tensors of a safetensors file, which must stay mapped while they are used. */
bool safetensors_read(const FileBytes *file, WeightFiles *weights, Error *err);
