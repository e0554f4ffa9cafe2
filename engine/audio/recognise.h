/* Tells a file's format from its first bytes. */
#pragma once

#include "engine/audio/source.h"

typedef struct {
    const char *name;
    const AudioDecoder *decoder; /* may be NULL, if there is a demuxer */
    const char *demuxer;         /* ffmpeg's, for what the decoder cannot read; or NULL */
    Span bytes;                  /* the part of the file to give them */
} AudioFormat;

bool audio_recognise(Span file, AudioFormat *out, Error *err);
