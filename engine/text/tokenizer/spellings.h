/* The bytes that each token adds to a text, sorted, so that those which start alike are neighbours.
 */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef struct {
    Span bytes; /* never empty; they may hold part of a character */
    Token token;
} Spelling;

typedef struct {
    Arena arena;
    size_t count;
    Spelling items[];
} Spellings;

/* The tokenizer keeps them from the first call on. Special tokens have none. */
const Spellings *tokenizer_spellings(const Tokenizer *tokenizer, Error *err);

/* Whether a token writes any text of its own. */
bool tokenizer_spells(const Tokenizer *tokenizer, Token token);

/* Accepts NULL. */
void spellings_free(Spellings *spellings);
