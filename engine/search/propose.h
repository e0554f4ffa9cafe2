/* From one hypothesis's logits to its best continuations. */
#pragma once

#include "engine/search/candidates.h"
#include "engine/search/rules.h"

typedef struct {
    const SearchSpec *spec;
    const Token *history;
    size_t length;
    float sum; /* of the hypothesis's log-probabilities so far */
    uint32_t row;
} Proposer;

size_t propose_scratch_bytes(const SearchSpec *spec);

/* Fills `best`, in no order, and overwrites `logits`. Returns false if they are not numbers. */
bool propose(const Proposer *from, const Kernels *kernels, float *logits, void *scratch,
             Candidates *best);
