/* One hypothesis's tokens, the prompt first, with what the rules look up in them. */
#pragma once

#include "engine/search/candidates.h"
#include "engine/search/ngrams.h"
#include "engine/search/spec.h"

/* How one token was chosen. */
typedef struct {
    float log_probability;
    uint32_t top_count;
    const Candidate *top; /* under "top_logprobs": the likeliest, ranked by log-probability */
} StepDetail;

typedef struct {
    HashedTokens sequence;
    size_t prompt_length;
    uint16_t *rows;      /* by step: the row that it then became, which tells ancestors apart */
    StepDetail *details; /* by step, under "details"; otherwise NULL */
    NgramSet distinct;   /* under "repetition_penalty": its tokens */
    NgramSet ngrams;     /* under "no_repeat_ngram_size" */
} History;

/* One that is not `live` has no prompt, and nothing for the rules. */
size_t history_bytes(const SearchSpec *spec, bool live);
bool history_init(History *history, const SearchSpec *spec, bool live, Arena *arena, Error *err);

static inline size_t history_steps(const History *history)
{
    return history->sequence.length - history->prompt_length;
}

void history_push(History *history, Token token, size_t row, StepDetail detail);

/* Makes `to` like `from`, in time that follows the steps since their last common ancestor. */
void history_copy(History *to, const History *from);
