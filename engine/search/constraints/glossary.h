/* "force_words": phrases that must all appear, and how far a hypothesis has got with them. */
#pragma once

#include "engine/search/candidates.h"
#include "engine/search/constraints/tokenization.h"
#include "engine/search/estimates.h"
#include "engine/search/options.h"
#include "engine/text/match/phrases.h"

enum {
    GLOSSARY_LEAST_BEAMS = 4, /* with fewer, there are no places for a phrase to compare */
    GLOSSARY_STARTS = 2,      /* phrases that one hypothesis tries to start in one step */
};

/* Starts as {0}. */
typedef struct {
    size_t count;
    Phrases phrases;
    Span *texts;
    TokenTrie trie;     /* of each, with a space before it and without */
    size_t most_tokens; /* that it takes to write them all */
} Glossary;

bool glossary_read(Glossary *glossary, const TextList *phrases, TargetEncoder *encoder, Error *err);

/* How far a hypothesis has got. Starts as {0}. */
typedef struct {
    PhraseScan met;              /* if its text ended here */
    bool has_just_met;           /* a phrase, with its last token */
    TokenTrie begun;             /* those that start with its last tokens */
    size_t depth;                /* how many tokens that is */
    const Tokenization *nearest; /* of them, the shortest that is still wanted; or NULL */
} Progress;

/* Completes `to`, whose `met` is set, as what follows `from` by a token. */
void glossary_follow(const Glossary *glossary, const Progress *from, Token token, Progress *to);

/* The phrases met, and the share that is written of one more. A token that meets one earns no such
 * share, since going on may undo it, as "then" does "the". */
float glossary_measure(const Progress *progress);

/* Offers the first token of each phrase that is still wanted, ranked by its score. */
void glossary_offer_starts(const Glossary *glossary, const Progress *progress, const float *scores,
                           Candidates *best);

/* Those are compared however unlikely they are, so none may be an estimate. */
void glossary_settle_starts(const Glossary *glossary, Estimates *estimates);
