/* What a word says about a full stop or a line break beside it. The lists cover the larger European
 * languages. */
#pragma once

#include "engine/text/span.h"

typedef enum {
    WORD_LEADS_ON,          /* "Dr", "e.g": something always follows */
    WORD_PRECEDES_NUMBERS,  /* "Fig", "No": an abbreviation when a number follows */
    WORD_ENDS_LISTS,        /* "etc": an abbreviation that ends a sentence before a capital */
    WORD_ABBREVIATION,      /* "Inc", "St": one that now and then ends a sentence */
    WORD_OPENS_SENTENCES,   /* "The", "However": with a capital, seldom a name */
    WORD_PRECEDES_ORDINALS, /* German, as in "am 3. Oktober" */
    WORD_FOLLOWS_ORDINALS,
    WORD_PRECEDES_LETTERS, /* "plan", "vitamin": a capital after it is no initial */
    WORD_PRECEDES_PRONOUN, /* "than", "did": nor is an "I" after it */
    WORD_CONNECTS,         /* "the", "of": seldom the last word of a line that stands alone */
    WORD_GERMAN,           /* common there, and no word in English */
    WORD_ENGLISH,          /* and the other way round */
} WordKind;

/* Takes the word without its final full stop. */
bool word_is(WordKind kind, Span word);
