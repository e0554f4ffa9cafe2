/* The inputs from which int8 learns the sizes of a model's values: the same on every load. */
#pragma once

#include "engine/text/tokenizer/tokenizer.h"

enum {
    SAMPLE_TOKENS = 64,
    SAMPLE_POSITIONS = 256, /* of an encoder of speech */
};

/* Ids may lie outside the model's vocabulary. */
typedef struct {
    Token input[SAMPLE_TOKENS];
    Token output[SAMPLE_TOKENS]; /* for the decoder that follows an encoder */
} TokenSample;

/* With a NULL tokenizer the ids are drawn from a seed. `decoder_start` may be NO_TOKEN. */
bool token_sample_make(const Tokenizer *tokenizer, Token decoder_start, TokenSample *out,
                       Error *err);

/* Writes log-mel features, [frames, bins], that have the levels of speech and then of silence. */
void sound_sample_make(float *out, size_t frames, size_t bins);
