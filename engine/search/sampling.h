/* Temperature, top-k, top-p and min-p, and drawing from what they leave. */
#pragma once

#include "engine/base/random.h"
#include "engine/search/candidates.h"
#include "engine/search/options.h"

/* Edits scores as transformers' warpers do, keeping at least `least_kept` tokens. `scratch` has
 * room for `count` candidates. */
void sampling_warp(const GenerationOptions *options, const Kernels *kernels, float *scores,
                   size_t count, size_t least_kept, Candidate *scratch);

/* Gives each possible token its score plus Gumbel noise. The best k of such ranks are k draws
 * without replacement, so one search serves for sampling too. A token's noise does not depend on
 * which others are possible. */
void sampling_add_noise(const Kernels *kernels, float *ranks, const float *scores, size_t count,
                        Random random);
