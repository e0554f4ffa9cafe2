/* Pieces of text and their ids. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/json.h"
#include "engine/base/string_map.h"
#include "engine/text/span.h"
#include "engine/text/tokens.h"

enum {
    LARGEST_TOKEN = (1 << 22) - 1
};

typedef struct {
    Span text; /* with a NUL after it; `data` is NULL for an unused id */
    double score;
} Piece;

/* Starts as {0}. */
typedef struct {
    Piece *pieces; /* by id */
    size_t count;
    size_t capacity;
    StringMap ids;
    Arena texts;
} Vocab;

/* Copies a piece of valid UTF-8 in at the next id. */
bool vocab_append(Vocab *vocab, Span text, double score, Error *err);

/* A piece from a parsed file. Its NULs are restored in place, so take it only once. */
static inline Span take_json_piece(char *text)
{
    return (Span){text, json_restore_nuls(text)};
}

/* Reads {"piece": id, ...} or [["piece", score], ...]. */
bool vocab_read_json(Vocab *vocab, const cJSON *json, Error *err);
bool vocab_read_file(Vocab *vocab, const char *path, Error *err);

/* Reads a vocab.txt: a piece on each line. */
bool vocab_read_lines(Vocab *vocab, const char *path, Error *err);

static inline Token vocab_find(const Vocab *vocab, Span text)
{
    return string_map_get(&vocab->ids, text.data, text.size);
}

/* Appends <0x00> to <0xFF>. */
bool vocab_append_bytes(Vocab *vocab, Error *err);

/* The ids of <0x00> to <0xFF>, which spell what a vocabulary has no piece for. Fails if one is
 * missing. */
bool vocab_find_bytes(const Vocab *vocab, Token ids[256], Error *err);

void vocab_free(Vocab *vocab);
