/* A recording in any format that people have, read in order as 16 kHz mono floats.
 *
 * It is decoded as it is read, so it takes under a megabyte however long it is. One thread uses it
 * at a time, and that may be another thread at each call.
 *
 * Only audio_open can wait, for ffmpeg: call it on neither the loop nor a lane. The rest only
 * compute. Reading 30 seconds takes from under 1 ms (WAV at 16 kHz) to about 100 ms (stereo Opus),
 * so a lane may read a window, but a pass over the whole recording belongs where it was opened. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

enum {
    AUDIO_RATE = 16000
};

typedef struct Audio Audio;

typedef struct {
    size_t max_seconds; /* 0 for no limit */
    bool allow_damaged; /* to read what is left of a cut or damaged file, and not fail */
    const atomic_bool *is_cancelled; /* may be NULL; looked at until a read first reaches the end */
} AudioOptions;

/* Borrows a file's bytes until audio_close. The format is told from them, not from a name. A file
 * that states a length past the limit is refused here, with ERR_TOO_LARGE. */
Audio *audio_open(const void *bytes, size_t size, const AudioOptions *options, Error *err);

/* Borrows samples at AUDIO_RATE, which need not be aligned. It never waits. */
Audio *audio_open_samples(const void *samples, size_t count, const AudioOptions *options,
                          Error *err);

/* In samples. Exact once a read has reached the end; until then an estimate, or 0 for unknown. */
size_t audio_length(const Audio *audio);

/* Gives the next `wanted` samples, and fewer only at the end. They are finite, with full scale at
 * 1, and the same bits on every pass, however the reads are divided.
 *
 * Damage, a cut and a length past the limit may show only when a read reaches them. So read to the
 * end before trusting any of it: after one whole pass, later ones fail only for lack of memory. */
bool audio_read(Audio *audio, float *samples, size_t wanted, size_t *count, Error *err);

/* Starts again from the first sample. It is cheap, and does not run ffmpeg again. */
bool audio_rewind(Audio *audio, Error *err);

/* After a whole pass: a flaw that was slight or allowed, which the user must be told of. NULL if
 * there is none. It lasts until audio_close. */
const char *audio_warning(const Audio *audio);

/* Accepts NULL. */
void audio_close(Audio *audio);
