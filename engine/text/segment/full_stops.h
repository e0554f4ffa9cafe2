/* Tells a full stop that ends a sentence from that of an abbreviation, an initial or an ordinal. */
#pragma once

#include "engine/text/span.h"

/* `text` starts where the sentence does, and `next` is the first letter after the stop's space. */
bool full_stop_ends(Span text, size_t stop, size_t next);
