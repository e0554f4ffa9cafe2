/* The position tables that are computed at load. Their roundings follow transformers'. */
#pragma once

#include "engine/models/family.h"

/* [positions, width]: a half of sines, then a half of cosines. `width` is even. */
void positions_sinusoid(float *table, size_t positions, size_t width);

/* The same with M2M100's frequencies, and zeros in the row of the padding id. */
void positions_sinusoid_after_pad(float *table, size_t positions, size_t width, size_t pad);

/* T5's bucket for a key that lies `distance` after its query. */
size_t positions_bucket(const Architecture *architecture, ptrdiff_t distance, bool both_ways);

void positions_rotary_frequencies(float *frequencies, const Rotary *rotary, size_t head_size);
