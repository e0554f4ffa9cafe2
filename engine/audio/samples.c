/* Floats that are already at the right rate. */
#include "engine/audio/source.h"

enum {
    BLOCK_FRAMES = 4096
};

typedef struct {
    Cursor cursor;
    float samples[BLOCK_FRAMES];
} Samples;

static bool open_samples(AudioSource *source, Error *err)
{
    (void)err;
    Samples *state = source->state;
    const size_t count = source->file.size / sizeof(float);
    state->cursor.bytes = source->file;
    source->stated_seconds = (double)count / AUDIO_RATE;
    return true;
}

static bool next_block(AudioSource *source, AudioBlock *out, Error *err)
{
    (void)err;
    Samples *state = source->state;
    const size_t size = cursor_read(&state->cursor, state->samples, sizeof state->samples);
    *out = (AudioBlock){state->samples, size / sizeof(float), 1, AUDIO_RATE};
    return true;
}

const AudioDecoder decoder_samples = {
    .state_size = sizeof(Samples), .open = open_samples, .next = next_block};
