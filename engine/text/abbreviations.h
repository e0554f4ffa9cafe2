/* What a word says about a full stop beside it. The lists cover the larger European languages. */
#pragma once

#include "engine/text/span.h"

/* Each takes the word without its final full stop. */

/* "Dr", "e.g": something always follows. */
bool word_leads_on(Span word);

/* "Fig", "No": an abbreviation when a number follows. */
bool word_precedes_numbers(Span word);

/* "etc": an abbreviation that ends a sentence when a capital follows. */
bool word_ends_lists(Span word);

/* "Inc", "St": an abbreviation that now and then ends a sentence. */
bool word_is_abbreviation(Span word);

/* "The", "However": with a capital, it is far likelier to open a sentence than to be a name. */
bool word_opens_sentences(Span word);

/* Whether a number between these two words is a German ordinal, as in "am 3. Oktober". */
bool words_frame_ordinal(Span before, Span after);
