/* Rounds a transformer's matrices to bytes as a sample passes through it. Each is filled in when
 * the sample reaches it, so it is packed once and is never held in floats. */
#pragma once

#include "engine/models/transformer/transformer.h"
#include "engine/models/transformer/weight_reader.h"

/* Fills in every matrix that the reader has left waiting. */
bool transformer_calibrate(Transformer *model, WeightReader *reader, const TokenSample *sample);
