/* Keeps the best few of many continuations. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/kernels/kernels.h"
#include "engine/text/tokens.h"

typedef struct {
    float rank; /* higher is better; ties go to the lower row, then the lower token */
    float log_probability;
    uint32_t row;
    Token token;
} Candidate;

static inline bool candidate_is_better(const Candidate *a, const Candidate *b)
{
    if (a->rank != b->rank)
        return a->rank > b->rank;
    return a->row != b->row ? a->row < b->row : a->token < b->token;
}

/* In no stated order, until it is sorted. */
typedef struct {
    Candidate *items;
    size_t count;
    size_t capacity;
} Candidates;

void candidates_offer(Candidates *best, Candidate candidate);

/* Of one that is not empty, nor sorted yet. */
const Candidate *candidates_worst(const Candidates *best);

/* What a candidate must beat to join one that is not sorted yet: minus infinity until it is full.
 */
static inline float candidates_floor(const Candidates *best)
{
    return best->count == best->capacity ? candidates_worst(best)->rank : -INFINITY;
}

/* Offers every token that is not banned, ranked by its score. */
void candidates_offer_scores(Candidates *best, const Kernels *kernels, const float *scores,
                             size_t count);

/* Best first. */
void candidates_sort(Candidates *best);
