#include "engine/text/match/aho_corasick.h"

#include "engine/base/sizes.h"

/* Nodes are numbered breadth first, so all that are shallower than a child are linked already. */
static void link_children(Finder *finder, uint32_t node)
{
    const Trie *trie = &finder->trie;
    for (uint32_t child = trie->first_child[node]; child < trie->first_child[node + 1]; child++) {
        const uint32_t fallback =
            node == 0 ? 0 : finder_step(finder, finder->fallbacks[node], (char)trie->labels[child]);
        finder->depths[child] = finder->depths[node] + 1;
        finder->fallbacks[child] = fallback;
        finder->matches[child] = trie->values[child] >= 0 ? child : finder->matches[fallback];
    }
}

Finder *finder_build(TrieEntry *entries, size_t count, Arena *arena, Error *err)
{
    Finder *finder = arena_alloc(arena, 1, sizeof *finder, err);
    if (!finder || !trie_build(&finder->trie, entries, count, arena, err))
        return NULL;
    const size_t nodes = finder->trie.node_count;
    finder->depths = arena_alloc(arena, nodes, sizeof *finder->depths, err);
    finder->fallbacks = arena_alloc(arena, nodes, sizeof *finder->fallbacks, err);
    finder->matches = arena_alloc(arena, nodes, sizeof *finder->matches, err);
    if (!finder->depths || !finder->fallbacks || !finder->matches)
        return NULL;
    for (uint32_t node = 0; node < nodes; node++)
        link_children(finder, node);
    return finder;
}

void finder_scan(const Finder *finder, FinderScan *scan, Span piece)
{
    for (size_t at = 0; at < piece.size; at++) {
        if (++scan->size <= scan->skipped)
            continue;
        scan->node = finder_step(finder, scan->node, piece.data[at]);
        const uint32_t match = finder->matches[scan->node];
        const size_t start = scan->size - finder->depths[match];
        if (match && (!scan->found || start < scan->first)) {
            scan->found = true;
            scan->first = start;
        }
    }
}

size_t finder_clear_size(const Finder *finder, const FinderScan *scan)
{
    const size_t before_doubt = scan->size - finder->depths[scan->node];
    return scan->found ? size_min(scan->first, before_doubt) : before_doubt;
}
