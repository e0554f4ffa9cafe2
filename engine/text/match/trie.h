/* A fixed set of strings, searched for those that begin a text. */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/span.h"

typedef struct {
    Span key;
    int32_t value; /* not negative; of equal keys, the greatest value counts */
} TrieEntry;

/* Nodes are numbered breadth first from the root, 0, so a node's children are neighbours. */
typedef struct {
    size_t node_count;
    uint32_t *first_child; /* one more than there are nodes */
    int32_t *values;       /* -1 where no key ends */
    unsigned char *labels;
    uint32_t root_children[256];
} Trie;

/* Sorts the entries. */
bool trie_build(Trie *trie, TrieEntry *entries, size_t count, Arena *arena, Error *err);

/* The node that `byte` leads to, or 0. */
static inline uint32_t trie_child(const Trie *trie, uint32_t node, char byte)
{
    if (node == 0)
        return trie->root_children[(unsigned char)byte];
    const uint32_t first = trie->first_child[node];
    const unsigned char *found =
        memchr(trie->labels + first, byte, trie->first_child[node + 1] - first);
    return found ? (uint32_t)(found - trie->labels) : 0;
}

/* The size of the longest key that begins the text, or 0. Writes *value on a match. */
size_t trie_longest(const Trie *trie, Span text, int32_t *value);
