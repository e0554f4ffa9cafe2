/* The Unigram model: cuts a word into the pieces whose scores have the greatest sum. */
#pragma once

#include "engine/text/match/trie.h"
#include "engine/text/tokenizer/encoding_chain.h"
#include "engine/text/tokenizer/vocab.h"

typedef struct {
    const Vocab *vocab;
    Trie trie;
    double unknown_score;
    Token unknown;
    bool sums_floats; /* as SentencePiece does; the tokenizers library sums doubles */
} Unigram;

/* Indexes the pieces of `model->vocab` that `usable` marks, or all when it is NULL. */
bool unigram_prepare(Unigram *model, const bool *usable, Arena *arena, Error *err);

/* A run of unknown text comes to the sink as one piece, with the model's `unknown` id. */
bool unigram_encode(const Unigram *model, Span word, Buffer *scratch, PieceSink *sink,
                    const void *context, Encoding *encoding);
