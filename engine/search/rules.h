/* The rules that edit a hypothesis's next-token scores, in transformers' order, and that end it. */
#pragma once

#include "engine/search/beam.h"

/* The token that the decoder is given after this many, the prompt's included; or NO_TOKEN. */
Token rules_given_token(const SearchSpec *spec, size_t length);

/* Adds 'logit_bias', and takes off the penalties for what the output already has. That comes before
 * the softmax, so no log-probability rises above zero. `scratch` is as long as the logits. */
void rules_shift_logits(const Beam *beam, float *logits, float *scratch);

void rules_ban_range(float *scores, size_t begin, size_t end);

void rules_apply(const Beam *beam, float *scores);

/* Why the token would end the hypothesis, if it would. `stops` if it brings a stop string. */
FinishReason rules_finish_reason(const Beam *beam, Token token, bool stops);
