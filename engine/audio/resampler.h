/* Mono samples at any rate, brought to AUDIO_RATE by libsoxr. */
#pragma once

#include "engine/audio/audio.h"

/* Starts as {0}. */
typedef struct {
    struct soxr *soxr; /* NULL when the rate is already right */
    size_t rate;
} Resampler;

/* Drops whatever it holds. */
bool resampler_start(Resampler *resampler, size_t rate, Error *err);

/* Takes some of `*count` samples off the input, and gives up to `*room`; both become the numbers
 * moved. With NULL for the input, it gives what it has held back. */
bool resampler_run(Resampler *resampler, const float *input, size_t *count, float *output,
                   size_t *room, Error *err);

void resampler_stop(Resampler *resampler);
