/* Applies what is known only from a token's text. That is too slow to ask of a whole vocabulary, so
 * it is asked of the tokens that could be chosen. */
#pragma once

#include "engine/search/propose.h"

typedef struct {
    const Proposer *from;
    const Kernels *kernels;
    Candidate *scratch; /* [vocabulary] */
} Screen;

/* Bans tokens that make a bad word, until none of the best `count` does. */
void screen_bad_words(const Screen *screen, float *scores, size_t count);

/* Gives up to MOST_WANTED tokens, ranked by their scores, that take the hypothesis further through
 * the glossary. `spare` has room for a row of scores. */
size_t screen_wanted(const Screen *screen, const float *scores, float *spare, Candidate *out);
