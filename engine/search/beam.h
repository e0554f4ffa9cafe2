/* One hypothesis: its tokens, the prompt first, with what the rules look up in them. */
#pragma once

#include "engine/search/candidates.h"
#include "engine/search/estimates.h"
#include "engine/search/ngrams.h"
#include "engine/search/spec.h"

/* How one token was chosen. */
typedef struct {
    float log_probability;
    uint32_t top_count;
    const Candidate *top; /* under "top_logprobs": the likeliest, ranked by log-probability */
} StepDetail;

/* It points into itself, so it stays where it was made. */
typedef struct {
    const SearchSpec *spec;
    HashedTokens sequence;
    size_t prompt_length;
    float sum; /* of its log-probabilities */
    uint32_t row;
    uint16_t *rows;      /* by step: the row that it then became, which tells ancestors apart */
    StepDetail *details; /* by step, under "details"; otherwise NULL */

    NgramSet distinct;      /* under "repetition_penalty": its tokens */
    NgramSet ngrams;        /* under "no_repeat_ngram_size" */
    const NgramSet *source; /* the input's, under "encoder_no_repeat_ngram_size" */

    Estimates *estimates; /* while it is being scored by a screened layer; else NULL */

    /* Once it is scored: its best continuations in no order, and its likeliest tokens. */
    Candidates best;
    Candidates top;
} Beam;

/* One that is not `live` is for a result. It has no prompt, and nothing for the rules. */
size_t beam_bytes(const SearchSpec *spec, bool live);
bool beam_init(Beam *beam, const SearchSpec *spec, bool live, Arena *arena, Error *err);

static inline const Token *beam_output(const Beam *beam)
{
    return beam->sequence.tokens + beam->prompt_length;
}

static inline size_t beam_steps(const Beam *beam)
{
    return beam->sequence.length - beam->prompt_length;
}

/* Adds one of its continuations, and makes it that row of the next step. */
void beam_extend(Beam *beam, const Candidate *candidate, size_t row);

/* Makes `to` like `from`, in time that follows the steps since their last common ancestor. */
void beam_copy(Beam *to, const Beam *from);
