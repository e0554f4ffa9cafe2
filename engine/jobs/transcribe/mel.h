/* The log-mel spectrogram that Whisper hears. */
#pragma once

#include "engine/base/team.h"
#include "engine/jobs/transcribe/recording.h"
#include "engine/kernels/kernels.h"

enum {
    FRAME_REACH = 200 /* samples on each side of a frame's own that count in it */
};

/* The samples [first, end) of a recording, mirrored at both ends. Any that the excerpt lacks are
 * silent. */
typedef struct {
    const Excerpt *excerpt;
    size_t first;
    size_t end;
} Signal;

/* Writes [frames, bins] of base-10 logarithms, and raises *peak to the greatest. */
bool mel_spectrogram(const Signal *signal, Frames frames, size_t bins, const Kernels *kernels,
                     Team *team, float *out, float *peak, Error *err);

/* Turns those into the model's features, in place. */
void mel_normalize(float *values, size_t count, float peak);
