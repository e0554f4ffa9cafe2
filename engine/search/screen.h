/* Applies what is known only from a token's text. That is too slow to ask of a whole vocabulary, so
 * it is asked of the tokens that could be chosen. */
#pragma once

#include "engine/search/propose.h"

typedef struct {
    const Proposer *from;
    const Kernels *kernels;
    Candidate *scratch; /* [vocabulary] */
} Screen;

/* Bans tokens that make a bad word or spoil the prefix, until none of the best `count` does. */
void screen_banned(const Screen *screen, float *scores, size_t count);

/* Bans all such tokens, which is quicker than ranking much of the vocabulary first. */
void screen_all_banned(const Screen *screen, float *scores);

/* Gives up to MOST_WANTED tokens, ranked by their scores, that take the hypothesis further through
 * the glossary. `spare` has room for a row of scores. */
size_t screen_wanted(const Screen *screen, const float *scores, float *spare, Candidate *out);

/* Why the token would end the hypothesis, if it would. */
FinishReason screen_finish_reason(const Proposer *from, Token token);

/* Whether the best proposal would end the hypothesis, and cut off none of the phrases it has met.
 */
bool screen_has_said_all(const Proposer *from, const Candidates *proposals);

/* Under a glossary: gives the proposals that may have a beam, and counts them. */
size_t screen_contenders(const Proposer *from, const Candidates *proposals, bool lacks_results,
                         Contender *out);
