/* SentencePiece's precompiled normalisation rules: a double-array trie from text to replacements.
 */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/span.h"

/* A zeroed one has no rules. */
typedef struct {
    const uint32_t *units;
    size_t unit_count;
    Span replacements; /* each ends with a NUL */
} Charsmap;

bool charsmap_read(Charsmap *map, const void *data, size_t size, Arena *arena, Error *err);
bool charsmap_read_base64(Charsmap *map, const char *text, Arena *arena, Error *err);

typedef enum {
    MATCH_SHORTEST,
    MATCH_LONGEST,
} MatchRule;

/* The size of the text's prefix that a rule replaces, or 0. Writes *replacement on a match. */
size_t charsmap_match(const Charsmap *map, Span text, MatchRule rule, Span *replacement);
