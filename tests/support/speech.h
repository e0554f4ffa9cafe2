/* Sound for the tiny Whisper, and forms to send it in. */
#pragma once

#include <stdint.h>

#include "engine/base/buffer.h"

#define TINY_WHISPER "tests/fixtures/whisper"
#define AUDIO "tests/fixtures/audio"
#define FORM_TYPE "multipart/form-data; boundary=next"

/* A sample of the sound that tests/fixtures/make_transcripts.py gave to transformers. */
int16_t buzz_at(int64_t at);

/* That many of those, as a WAV file. */
Buffer buzz_wav(size_t count);

/* A body of FORM_TYPE. `fields` are "name=value", and end with NULL. `file` may be NULL. */
Buffer form_of(const Buffer *file, const char *const *fields);
