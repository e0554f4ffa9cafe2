/* A prompt given back as a sequence, with how likely the model finds each of its tokens. */
#pragma once

#include "engine/jobs/sequence.h"

/* Starts as {0}. */
typedef struct {
    StepDetail *steps; /* for each token, or NULL if they are not scored; the first has no score */
    Candidate *top;    /* [tokens, top_count] */
    size_t top_count;
} PromptEcho;

bool prompt_echo_reserve(PromptEcho *echo, size_t tokens, size_t top_count, Arena *arena,
                         Error *err);

/* Scores the token after `position` by the logits there, which it overwrites. */
void prompt_echo_score(PromptEcho *echo, const SearchSpec *spec, const Kernels *kernels,
                       size_t position, float *logits);

/* Fills an empty sequence, once all are scored. */
bool prompt_echo_write(const PromptEcho *echo, const TokenList *prompt, const Tokenizer *tokenizer,
                       Sequence *out, Error *err);
