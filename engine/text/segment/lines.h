/* Tells the line breaks of wrapped prose from those of lists, headings and messages. */
#pragma once

#include "engine/text/span.h"

/* Whether the white space [gap, next) of a document ends the sentence that began at `start`. */
bool line_break_ends(Span document, size_t start, size_t gap, size_t next);
