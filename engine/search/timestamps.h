/* Whisper's rules for an output that is segments of text, each between two timestamps. */
#pragma once

#include "engine/search/beam.h"

/* Does nothing unless the spec has timestamps. It weighs the scores, so it follows other rules. */
void timestamps_apply(const Beam *beam, const Kernels *kernels, float *scores);
