/* The packets of an Opus stream, from Ogg or WebM. libopus decodes straight to our rate. */
#pragma once

#include "engine/audio/source.h"

enum {
    OPUS_TICKS_PER_FRAME = 48000 / AUDIO_RATE
}; /* its headers count at 48 kHz */

/* Starts as {0}. */
typedef struct {
    struct OpusMSDecoder *decoder;
    float *samples;
    size_t channels;
    size_t lead_in;     /* frames at the start that are not part of the recording */
    size_t frames_read; /* with those */
} OpusPackets;

/* `head` is the identification header of RFC 7845. */
bool opus_packets_open(OpusPackets *opus, const AudioSource *source, Span head, Error *err);

/* The block may have no frames. */
bool opus_packets_decode(OpusPackets *opus, AudioSource *source, Span packet, AudioBlock *out,
                         Error *err);

void opus_packets_close(OpusPackets *opus);
