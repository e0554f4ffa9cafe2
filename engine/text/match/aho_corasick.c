#include "engine/text/match/aho_corasick.h"

#include "engine/base/sizes.h"

/* Nodes are numbered breadth first, so all that are shallower than a child are linked already. */
static void link_children(Automaton *automaton, uint32_t node)
{
    const Trie *trie = &automaton->trie;
    for (uint32_t child = trie->first_child[node]; child < trie->first_child[node + 1]; child++) {
        const uint32_t fallback = node == 0 ? 0
                                            : automaton_step(automaton, automaton->fallbacks[node],
                                                             (char)trie->labels[child]);
        automaton->depths[child] = automaton->depths[node] + 1;
        automaton->fallbacks[child] = fallback;
        automaton->matches[child] = trie->values[child] >= 0 ? child : automaton->matches[fallback];
    }
}

Automaton *automaton_build(TrieEntry *entries, size_t count, Arena *arena, Error *err)
{
    Automaton *automaton = arena_alloc(arena, 1, sizeof *automaton, err);
    if (!automaton || !trie_build(&automaton->trie, entries, count, arena, err))
        return NULL;
    const size_t nodes = automaton->trie.node_count;
    automaton->depths = arena_alloc(arena, nodes, sizeof *automaton->depths, err);
    automaton->fallbacks = arena_alloc(arena, nodes, sizeof *automaton->fallbacks, err);
    automaton->matches = arena_alloc(arena, nodes, sizeof *automaton->matches, err);
    if (!automaton->depths || !automaton->fallbacks || !automaton->matches)
        return NULL;
    for (uint32_t node = 0; node < nodes; node++)
        link_children(automaton, node);
    return automaton;
}

void automaton_scan(const Automaton *automaton, AutomatonScan *scan, Span piece)
{
    for (size_t at = 0; at < piece.size; at++) {
        if (++scan->size <= scan->skipped)
            continue;
        scan->node = automaton_step(automaton, scan->node, piece.data[at]);
        const uint32_t match = automaton->matches[scan->node];
        const size_t start = scan->size - automaton->depths[match];
        if (match && (!scan->found || start < scan->first)) {
            scan->found = true;
            scan->first = start;
        }
    }
}

size_t automaton_clear_size(const Automaton *automaton, const AutomatonScan *scan)
{
    const size_t before_doubt = scan->size - automaton->depths[scan->node];
    return scan->found ? size_min(scan->first, before_doubt) : before_doubt;
}
