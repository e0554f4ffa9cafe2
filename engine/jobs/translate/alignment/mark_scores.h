/* How well a mark would lie at each cut of a translation. */
#pragma once

#include "engine/jobs/translate/alignment/word_links.h"

/* What each fault takes from a score, in which a word on the right side of a mark counts for 1.
 * Each outweighs those above it. */
#define RAGGED_COST 1e5   /* a space or a sign at a pair's edge, or a point in a hyphenated word */
#define NO_WORDS_COST 1e7 /* between points that had some */
#define SPLIT_WORD_COST 1e9
#define EMPTY_PAIR_COST 1e11

typedef enum {
    ROLE_POINT, /* also each mark of a pair with no text, and one with no partner */
    ROLE_START,
    ROLE_END,
} MarkRole;

typedef struct {
    MarkRole role;
    size_t start; /* of its pair in the source; 0 for a point */
    size_t end;   /* of that; a point's own place */
} MarkPlace;

/* Sets one for each of the target's cuts. Those of a pair's marks mean something only as a sum. */
void mark_scores(const WordLinks *links, MarkPlace place, double *scores);
