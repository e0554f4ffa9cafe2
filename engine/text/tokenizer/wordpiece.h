/* WordPiece: takes the longest piece that starts a word, then the longest that continues it. */
#pragma once

#include "engine/text/match/trie.h"
#include "engine/text/tokenizer/encoding_chain.h"
#include "engine/text/tokenizer/vocab.h"

/* Set the first two fields, then call wordpiece_prepare. */
typedef struct {
    Token unknown;       /* for a word that is too long, or that the pieces cannot spell */
    size_t longest_word; /* in characters */
    Trie starts, continuations;
} WordPiece;

/* `prefix` marks the pieces that continue a word. */
bool wordpiece_prepare(WordPiece *model, const Vocab *vocab, const char *prefix, Arena *arena,
                       Error *err);

StepRun run_wordpiece; /* `data` is a WordPiece */
