/* From one hypothesis's logits to its best continuations. */
#pragma once

#include "engine/search/constraints/filter.h"

/* Enough that `num_beams` continue even if every row's EOS tokens rank first. */
size_t candidates_per_step(const SearchSpec *spec);
size_t candidates_per_row(const SearchSpec *spec);

/* Fills the beam's `best` and `top`, and overwrites `logits`. Returns false if they are not
 * numbers. Under a glossary, `best` has room for MOST_WANTED candidates past its capacity. */
bool expand_beam(Beam *beam, const Tracker *tracker, const Kernels *kernels, float *logits,
                 void *scratch);

/* The same from estimates, with estimates_bytes more of scratch memory. */
bool expand_screened_beam(Beam *beam, const Tracker *tracker, const Kernels *kernels,
                          ScreenedRow row, void *scratch);
