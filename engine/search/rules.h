/* The rules that edit one hypothesis's next-token scores, in transformers' order. */
#pragma once

#include "engine/search/history.h"

/* The input's, under "encoder_no_repeat_ngram_size". */
typedef struct {
    HashedTokens sequence;
    NgramSet set;
} SourceNgrams;

size_t source_ngrams_bytes(const SearchSpec *spec);
bool source_ngrams_init(SourceNgrams *source, const SearchSpec *spec, Arena *arena, Error *err);

typedef struct {
    const SearchSpec *spec;
    const SourceNgrams *source;
    const History *history;
    float *scores; /* [vocabulary] */
} RuleRow;

/* The token that the decoder is given after a history of this length, or NO_TOKEN. */
Token rules_given_token(const SearchSpec *spec, size_t length);

void rules_apply(const RuleRow *row);
