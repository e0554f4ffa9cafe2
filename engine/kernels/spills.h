/* Exact products with a file's own I8 weights, for CPUs that add pairs of them in 16 bits.
 *
 * Two neighbours whose sum is more than 128 in size could saturate that. They are few, so the
 * second of each such pair moves to a spare line of its panel, which is multiplied last. */
#pragma once

#include "engine/base/arena.h"
#include "engine/kernels/packed.h"

/* Those of one panel. */
struct Spills {
    size_t count;
    uint32_t *words; /* for each line, the word of a row that it multiplies */
    int8_t *lines;
};

/* Sets the `spills` of a matrix that is packed whole, and not in bundles. */
bool packed_spill(Packed *matrix, Arena *arena, Error *err);
