/* Most of a short window is the silence that fills it up. The encoder can read a sample of that, in
 * which each position weighs in attention as much as all those that it stands for. */
#pragma once

#include "engine/models/transcriber.h"

/* Starts as {0}. */
typedef struct {
    size_t count;
    Token *positions;
    float *key_bias;
} Thinning;

/* For a window of `all` positions, whose first `sounding` are not silent. The count stays 0 if too
 * few would be saved. Free it even if this fails. */
bool thinning_choose(Thinning *thinning, size_t sounding, size_t all, Error *err);
void thinning_free(Thinning *thinning);
