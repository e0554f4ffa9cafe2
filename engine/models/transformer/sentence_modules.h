/* What sentence-transformers' modules.json puts after an encoder: pooling, dense layers and
 * normalising. A folder with no such file has the mean of its rows, as that library gives it. */
#pragma once

#include "engine/models/transformer/transformer.h"

/* Sets the readout of a model whose weights are loaded, and says whether prompts are pooled. */
bool sentence_modules_load(Transformer *model, const char *folder, const Packer *packer,
                           bool *pools_prompt, Error *err);

/* For a classifier: refuses modules besides the encoder itself, which would change its scores. */
bool sentence_modules_refuse(const char *folder, Error *err);
