/* What a model that listens to speech tells a job about itself. Its kind owns all of this. */
#pragma once

#include "engine/base/json.h"
#include "engine/models/decoder.h"
#include "engine/models/generator.h"

typedef struct {
    const Generator *generator; /* of its decoder: the vocabulary, tokenizer and options */
    const cJSON *generation_config;
    size_t mel_bins;
    size_t window_frames;   /* two of which make one position of the encoder */
    size_t alignment_heads; /* 0 when the checkpoint names none */
    bool may_thin_silence;  /* its answers need not be exact, and it is known to bear that */
} Transcriber;

/* The `inputs` of its work, whose spec has no source. */
typedef struct {
    size_t frames; /* even, and at most a window's */

    /* Writes the log-mel features, [frames, mel_bins]. It is called once, in a lane. */
    bool (*write_features)(Work *work, Workspace *workspace, float *out, Error *err);

    /* NULL, or for each two frames: their position in the window, and the logarithm of how many
     * positions they count as in attention. */
    const Token *positions;
    const float *key_bias;
} SpeechInput;
