/* From one hypothesis's logits to its best continuations. */
#pragma once

#include "engine/search/rules.h"
#include "engine/search/watch.h"

enum {
    /* Under a glossary: the starts, a phrase's next token, and one that leaves a phrase whole. */
    MOST_WANTED = GLOSSARY_STARTS + 2
};

typedef struct {
    const SearchSpec *spec;
    Watch *watch; /* or NULL */
    const SourceNgrams *source;
    const History *history;
    float sum; /* of the hypothesis's log-probabilities so far */
    uint32_t row;
} Proposer;

/* Enough that `num_beams` continue even if every row's EOS tokens rank first. */
size_t proposals_per_step(const SearchSpec *spec);
size_t proposals_per_row(const SearchSpec *spec);

size_t propose_scratch_bytes(const SearchSpec *spec);

/* Fills `best`, in no order, and overwrites `logits`. Returns false if they are not numbers. Under
 * a glossary, `best` has room for MOST_WANTED candidates past its capacity. `top`, which may have
 * no room, gets the likeliest tokens in order. */
bool propose(const Proposer *from, const Kernels *kernels, float *logits, void *scratch,
             Candidates *best, Candidates *top);
