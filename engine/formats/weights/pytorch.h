#pragma once

#include "engine/formats/weights/weight_files.h"

/* Adds the tensors of a state dict that torch.save wrote, as a zip archive or in the layout before
 * PyTorch 1.6. The file must stay mapped while they are used. */
bool pytorch_read(const FileBytes *file, WeightFiles *weights, Error *err);
