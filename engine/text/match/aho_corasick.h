/* A fixed set of strings, found anywhere in a text in one pass, however many they are (Aho and
 * Corasick's automaton). A node stands for the longest end of the text that begins some key. */
#pragma once

#include "engine/text/match/trie.h"

typedef struct {
    Trie trie;
    uint32_t *depths;
    uint32_t *fallbacks; /* the next shorter end that is a node */
    uint32_t *matches;   /* the longest end that is a whole key, or 0 */
} Automaton;

/* No key is empty. Sorts the entries. */
Automaton *automaton_build(TrieEntry *entries, size_t count, Arena *arena, Error *err);

/* The node after one more byte. An empty text is at node 0. */
static inline uint32_t automaton_step(const Automaton *automaton, uint32_t node, char byte)
{
    uint32_t child;
    while (!(child = trie_child(&automaton->trie, node, byte)) && node != 0)
        node = automaton->fallbacks[node];
    return child;
}

/* Looks for the key that starts first in a text that comes in pieces. Starts as {0}. */
typedef struct {
    size_t skipped; /* bytes at the start that are not searched */
    size_t size;    /* read so far */
    uint32_t node;
    bool found;
    size_t first; /* where it starts */
} AutomatonScan;

void automaton_scan(const Automaton *automaton, AutomatonScan *scan, Span piece);

/* How much of the text is before any key, whatever follows. */
size_t automaton_clear_size(const Automaton *automaton, const AutomatonScan *scan);
