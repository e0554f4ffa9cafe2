#include "engine/formats/onnx/topological_order.h"

#include <string.h>

#include "engine/base/memory.h"

/* A node in a depth-first search. */
typedef struct {
    bool is_reached;
    size_t next_input;
    size_t reader; /* the node that waits for this one */
} Visit;

static bool index_makers(OnnxFile *file, Onnx__Node *const *nodes, size_t count, StringMap *makers)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < nodes[i]->n_outputs; k++) {
            const char *name = nodes[i]->outputs[k];
            if (*name && !string_map_put(makers, name, strlen(name), (int32_t)i, file->err))
                return false;
        }
    }
    return true;
}

/* A cycle is left for the importer to find, as a value that is used too early. */
static void search(Onnx__Node *const *nodes, size_t count, const StringMap *makers, Visit *visits,
                   size_t *order)
{
    for (size_t root = 0; root < count; root++) {
        if (visits[root].is_reached)
            continue;
        visits[root] = (Visit){.is_reached = true, .reader = count};
        for (size_t at = root; at < count;) {
            if (visits[at].next_input == nodes[at]->n_inputs) {
                *order++ = at;
                at = visits[at].reader;
                continue;
            }
            const char *name = nodes[at]->inputs[visits[at].next_input++];
            const int32_t maker = string_map_get(makers, name, strlen(name));
            if (maker >= 0 && !visits[maker].is_reached) {
                visits[maker] = (Visit){.is_reached = true, .reader = at};
                at = (size_t)maker;
            }
        }
    }
}

size_t *onnx_order_nodes(OnnxFile *file, Onnx__Node *const *nodes, size_t count)
{
    StringMap makers = {0};
    Visit *visits = mem_alloc(count, sizeof *visits, file->err);
    size_t *order = NULL;
    if (visits && index_makers(file, nodes, count, &makers))
        order = mem_alloc(count, sizeof *order, file->err);
    if (order)
        search(nodes, count, &makers, visits, order);
    string_map_free(&makers);
    free(visits);
    return order;
}
