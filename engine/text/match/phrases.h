/* Finds phrases as whole words in a text that comes in pieces: "cat" is in "a cat's" and not in
 * "concatenate". In scripts that join words to their neighbours, a phrase is found anywhere. */
#pragma once

#include "engine/text/match/aho_corasick.h"

enum {
    MAX_NUMBERED_PHRASES = 1024
};

typedef struct {
    const Automaton *automaton; /* NULL when there are none */
    bool is_loose; /* letter case, and the kind and amount of white space, do not count */
} Phrases;

/* A key is a phrase with no white space around it. Its value is a number of its own or, if it does
 * not matter which phrase is found, 0 for all. Overwrites the entries. */
bool phrases_build(Phrases *phrases, TrieEntry *entries, size_t count, Arena *arena, Error *err);

typedef enum {
    AFTER_SPACE, /* or at the start */
    AFTER_WORD,
    AFTER_SIGN,
} TextPlace;

/* Starts as {0}. */
typedef struct {
    uint32_t node;
    TextPlace place;
    size_t found_count; /* of different numbers */
    uint64_t found[MAX_NUMBERED_PHRASES / 64];
} PhraseScan;

void phrases_scan(const Phrases *phrases, PhraseScan *scan, Span piece);

/* The text ends here, and so does its last word. */
void phrases_end(const Phrases *phrases, PhraseScan *scan);

/* How many different numbers a whole text has. */
size_t phrases_count_in(const Phrases *phrases, Span text);

static inline bool phrases_has_found(const PhraseScan *scan, size_t number)
{
    return scan->found[number / 64] >> number % 64 & 1;
}

/* Whether a character would be part of a word that it touches. */
bool char_joins_words(int32_t code);
