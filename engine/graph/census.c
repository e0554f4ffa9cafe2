#include "engine/graph/census.h"

#include <string.h>

#include "engine/base/memory.h"

typedef struct {
    const char *name;
    size_t count;
} OperatorUse;

typedef struct {
    OperatorUse *uses;
    size_t count;
    size_t capacity;
} Tally;

static bool tally_graph(Tally *tally, const Graph *graph, Error *err)
{
    for (size_t node = 0; node < graph->node_count; node++) {
        const char *name = graph->nodes[node].op->name;
        size_t at = 0;
        while (at < tally->count && strcmp(tally->uses[at].name, name) != 0)
            at++;
        if (at == tally->count) {
            if (!ARRAY_RESERVE(tally->uses, tally->capacity, at + 1, err))
                return false;
            tally->uses[tally->count++] = (OperatorUse){name, 0};
        }
        tally->uses[at].count++;
    }
    for (const Graph *subgraph = graph->subgraphs; subgraph; subgraph = subgraph->next) {
        if (!tally_graph(tally, subgraph, err))
            return false;
    }
    return true;
}

static int compare_uses(const void *left, const void *right)
{
    const OperatorUse *a = left;
    const OperatorUse *b = right;
    return a->count == b->count ? strcmp(a->name, b->name) : a->count > b->count ? -1 : 1;
}

bool graph_census(const char *title, const Graph *graph, Buffer *out, Error *err)
{
    Tally tally = {0};
    const bool ok = tally_graph(&tally, graph, err);
    if (ok && tally.count > 0) {
        qsort(tally.uses, tally.count, sizeof *tally.uses, compare_uses);
        buffer_printf(out, "%s:\n", title);
        for (size_t i = 0; i < tally.count; i++)
            buffer_printf(out, "  %5zu %s\n", tally.uses[i].count, tally.uses[i].name);
    }
    free(tally.uses);
    return ok;
}
