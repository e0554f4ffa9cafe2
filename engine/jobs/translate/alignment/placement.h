/* Where a sentence's marks go in its translation.
 *
 * A job gets the attention by setting WANT_CROSS_ATTENTION in a Work's `wants`, in its plan's
 * `describe`. In the `progress` that follows the search's last step, `work.attention` is that of
 * search_result(search, 0); see engine/models/decoder.h. */
#pragma once

#include "engine/documents/document.h"
#include "engine/jobs/translate/alignment/sentence_pair.h"

typedef struct {
    InlineKind kind; /* INLINE_OPEN, INLINE_CLOSE or INLINE_POINT */
    size_t at;       /* in bytes, between two characters */
    size_t id;       /* the caller's own */
} Mark;

/* Takes marks in the order of the source, and leaves them in the order in which to write them, each
 * `at` its place in the target. It fails only for want of memory.
 *
 * - Marks are nested as they were. Pairs that are siblings may change places.
 * - Points keep their order. So does a mark whose partner is in another sentence: it is placed as a
 *   point is. Those that had words between them, or before or after them, still do, as far as there
 *   are words to go round.
 * - A pair that had text has whole words, without the spaces and punctuation around them, unless it
 *   had that punctuation too. A pair is empty only if there are too few characters.
 * - A word is split only if there are too few for the pairs, or it was copied with a mark in it.
 * - No mark falls inside an anchor, which stays in its pair if the target's order allows.
 *
 * Time and memory are bounded: a sentence with over a thousand marks, or thousands of words, just
 * has its marks in their order at its start and end. */
bool place_marks(const SentencePair *pair, Mark *marks, size_t count, Error *err);
