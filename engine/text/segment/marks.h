/* The kinds of characters and words that the sentence rules look at. */
#pragma once

#include "engine/text/ascii.h"

enum {
    REACH = 512, /* the most bytes read to either side of a place, which keeps time linear */
    EN_DASH = 0x2013,
    EM_DASH = 0x2014,
};

/* The code point at an offset, or 0 at the end. */
static inline int32_t peek(Span text, size_t at)
{
    return at < text.size ? char_at(text, at) : 0;
}

bool mark_is_digit(int32_t code);
bool mark_is_lower(int32_t code);
bool mark_is_cased(int32_t code);
bool mark_is_emoji(int32_t code);
bool mark_is_stop(int32_t code);

/* A stop that ends a sentence even with no space after it. */
bool mark_is_firm_stop(int32_t code);

/* The end of the quotation marks and brackets that open at `at`. */
size_t openers_end(Span text, size_t at);

/* The end of the quotation marks, brackets and notes such as [12] that follow a stop. */
size_t closers_end(Span text, size_t at, bool firm);

/* The end of the emoji and smileys that follow on the same line. */
size_t emoji_end(Span text, size_t at);

/* The word that ends at `end`, less any quotation marks and brackets before it. */
Span word_before(Span text, size_t end);

/* The cased letters from `start` on. */
Span letters_at(Span text, size_t start);

/* "3" or "3.2.1". */
bool word_is_numbering(Span word);

/* "iv" or "XII", up to 39. */
bool word_is_roman(Span word);
