/* Which words and signs a tokenizer can spell. It loses or changes the others. */
#pragma once

#include "engine/base/string_map.h"
#include "engine/jobs/translate/wording/wording.h"
#include "engine/search/constraints/tokenization.h"

/* Starts with the encoder's first three fields set. One thread uses it at a time. */
typedef struct {
    TargetEncoder encoder;
    bool is_target;     /* it is asked what a model can write, and not what it can read */
    StringMap known;    /* by word or sign: whether it can be spelled */
    Buffer word_starts; /* the tokens that begin with an accent, a line each, once needed */
} Alphabet;

bool alphabet_spells(Alphabet *alphabet, Span text, bool *out, Error *err);

/* Gives a wording in which the words and signs that it cannot spell are protected. */
bool alphabet_protect(Alphabet *alphabet, Wording wording, Wording *out, Error *err);

/* A vocabulary may have "öffnen" and lack "Ö", and its model then writes the unknown token and
 * "ffnen". Gives the capital that is missing before `rest`, or 0 if the vocabulary does not tell.
 */
bool alphabet_missing_capital(Alphabet *alphabet, Span rest, int32_t *out, Error *err);

void alphabet_free(Alphabet *alphabet);
