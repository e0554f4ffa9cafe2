/* Applies what is known only from a token's text. That is too slow to ask of a whole vocabulary, so
 * it is asked of the tokens that could be chosen. */
#pragma once

#include "engine/search/constraints/tracker.h"

enum {
    /* Under a glossary: the starts, a phrase's next token, and one that leaves a phrase whole. */
    MOST_WANTED = GLOSSARY_STARTS + 2
};

typedef struct {
    const Beam *beam;
    const Tracker *tracker;
    const Kernels *kernels;
    Candidate *scratch; /* [vocabulary] */
} Filter;

/* Bans tokens that make a bad word, spoil the prefix or leave the grammar, until none of the best
 * `count` does. */
void filter_ban(const Filter *filter, float *scores, size_t count);

/* Gives up to MOST_WANTED tokens, ranked by their scores, that take the hypothesis further through
 * the glossary. `spare` has room for a row of scores. */
size_t filter_wanted(const Filter *filter, const float *scores, float *spare, Candidate *out);
