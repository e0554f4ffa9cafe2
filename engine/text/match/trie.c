#include "engine/text/match/trie.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

/* The entries below a node. Their first `depth` bytes are the same. */
typedef struct {
    uint32_t begin, end, depth;
} Subtree;

static int compare_entries(const void *left, const void *right)
{
    const TrieEntry *a = left, *b = right;
    const int order = memcmp(a->key.data, b->key.data, size_min(a->key.size, b->key.size));
    if (order != 0)
        return order;
    if (a->key.size != b->key.size)
        return a->key.size < b->key.size ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

static size_t count_nodes(const TrieEntry *sorted, size_t count)
{
    size_t nodes = 1;
    Span previous = {0};
    for (size_t i = 0; i < count; i++) {
        const Span key = sorted[i].key;
        size_t shared = 0;
        while (shared < size_min(key.size, previous.size) &&
               key.data[shared] == previous.data[shared])
            shared++;
        nodes += key.size - shared;
        previous = key;
    }
    return nodes;
}

static void link_nodes(Trie *trie, const TrieEntry *sorted, Subtree *subtrees)
{
    uint32_t next = 1;
    for (uint32_t node = 0; node < next; node++) {
        const uint32_t end = subtrees[node].end, depth = subtrees[node].depth;
        uint32_t at = subtrees[node].begin;
        trie->first_child[node] = next;
        trie->values[node] = -1;
        while (at < end && sorted[at].key.size == depth)
            trie->values[node] = sorted[at++].value;
        while (at < end) {
            const uint32_t begin = at;
            const char label = sorted[at].key.data[depth];
            while (at < end && sorted[at].key.data[depth] == label)
                at++;
            trie->labels[next] = (unsigned char)label;
            subtrees[next++] = (Subtree){begin, at, depth + 1};
        }
    }
    trie->first_child[next] = next;
    for (uint32_t child = 1; child < trie->first_child[1]; child++)
        trie->root_children[trie->labels[child]] = child;
}

bool trie_build(Trie *trie, TrieEntry *entries, size_t count, Arena *arena, Error *err)
{
    qsort(entries, count, sizeof *entries, compare_entries);
    const size_t nodes = count_nodes(entries, count);
    if (nodes > INT32_MAX || count > INT32_MAX)
        return error_set(err, ERR_BAD_MODEL, "the vocabulary is too large");

    *trie = (Trie){
        .node_count = nodes,
        .first_child = arena_alloc(arena, nodes + 1, sizeof *trie->first_child, err),
        .values = arena_alloc(arena, nodes, sizeof *trie->values, err),
        .labels = arena_alloc(arena, nodes, sizeof *trie->labels, err),
    };
    Subtree *subtrees = mem_alloc(nodes, sizeof *subtrees, err);
    const bool ok = trie->first_child && trie->values && trie->labels && subtrees;
    if (ok) {
        subtrees[0].end = (uint32_t)count;
        link_nodes(trie, entries, subtrees);
    }
    free(subtrees);
    return ok;
}

size_t trie_longest(const Trie *trie, Span text, int32_t *value)
{
    size_t longest = 0;
    uint32_t node = 0;
    for (size_t at = 0; at < text.size && (node = trie_child(trie, node, text.data[at])); at++) {
        if (trie->values[node] >= 0) {
            *value = trie->values[node];
            longest = at + 1;
        }
    }
    return longest;
}
