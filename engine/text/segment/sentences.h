/* Splits a document into sentences, by rules that need no knowledge of its language. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Finds the first sentence at or after `from` in valid UTF-8, as [*start, *end); false when only
 * white space is left. Begin at 0, and go on from each *end. A sentence neither starts nor ends
 * with white space, and nothing else lies between two. It holds line breaks where the text is
 * wrapped. A whole document takes linear time. */
bool sentence_next(const char *text, size_t size, size_t from, size_t *start, size_t *end);
