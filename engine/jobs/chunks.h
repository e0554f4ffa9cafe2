/* Cuts a long text into the fewest even pieces that a model can read. */
#pragma once

#include "engine/jobs/pieces.h"
#include "engine/text/tokenizer/tokenizer.h"

/* Starts as {0}. Free `items`. */
typedef struct {
    Piece *items;
    size_t count;
    size_t capacity;
} Pieces;

/* Appends the chunks of `text`, the first with its separator. They end at paragraphs where that
 * leaves them nearly even, and otherwise at sentences; only a sentence over `room` tokens is cut.
 * Tokens are counted by the sentence, so a chunk may have one or two more when it is read whole. */
bool chunks_cut(const Tokenizer *tokenizer, Piece text, size_t room, Pieces *out, Error *err);
