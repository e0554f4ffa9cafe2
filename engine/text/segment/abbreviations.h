/* What a word says about a full stop beside it. The lists cover the larger European languages. */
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
} WordKind;

/* Takes the word without its final full stop. */
bool word_is(WordKind kind, Span word);
