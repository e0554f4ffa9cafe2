/* A document as the pieces that are searched one by one, and the white space between them. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/tensor/tensor.h"

typedef struct {
    Bytes separator; /* what goes before its output */
    Bytes text;
} Piece;

/* Finds the sentence after *done, which starts at 0, and moves that past it. */
bool piece_next(Bytes document, size_t *done, Piece *out);

/* Cuts a sentence that is too long in two. Gives false if it is too short for that. */
bool piece_halve(Piece piece, Piece *first, Piece *second);

/* Where a sentence's lines were wrapped means nothing, but some tokenizers would keep it. */
void piece_append_unwrapped(Buffer *out, Bytes sentence);
