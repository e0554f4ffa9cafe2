/* A node's captures are its last inputs, and the last inputs of each of its subgraphs. */
#include "engine/base/memory.h"
#include "engine/graph/passes/passes.h"

static ValueId *captures_of(const Node *node, const Graph *body)
{
    return body->inputs.ids + body->inputs.count - node->capture_count;
}

void lend_constants(const Rewriter *rw, const Node *node, Graph *body)
{
    const size_t first = node->input_count - node->capture_count;
    for (size_t i = 0; i < node->capture_count; i++) {
        const Tensor *constant = match_constant(rw, node->inputs[first + i]);
        if (constant)
            body->values[captures_of(node, body)[i]].tensor = *constant;
    }
}

/* Marks the captures that a compiled body reads, and ends its loans. */
static bool find_read(const Node *node, Graph *body, bool *is_needed, Error *err)
{
    bool *is_read = mem_alloc(body->value_count, sizeof *is_read, err);
    if (!is_read)
        return false;
    for (const Node *reader = body->nodes; reader < body->nodes + body->node_count; reader++) {
        for (size_t i = 0; i < reader->input_count; i++) {
            if (reader->inputs[i] != NO_VALUE)
                is_read[reader->inputs[i]] = true;
        }
    }
    for (size_t i = 0; i < body->outputs.count; i++)
        is_read[body->outputs.ids[i]] = true;
    for (size_t i = 0; i < node->capture_count; i++) {
        const ValueId id = captures_of(node, body)[i];
        is_needed[i] |= is_read[id];
        body->values[id].tensor.data = NULL;
    }
    free(is_read);
    return true;
}

/* Keeps those of a list's last `count` values that are needed. Gives how many went. */
static size_t thin_out(ValueId *end, size_t count, const bool *is_needed)
{
    ValueId *ids = end - count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_needed[i])
            ids[kept++] = ids[i];
    }
    return count - kept;
}

void drop_unread_captures(Rewriter *rw, Node *node)
{
    const size_t count = node->capture_count;
    if (count == 0 || rw->failed)
        return;
    bool *is_needed = mem_alloc(count, sizeof *is_needed, rw->err);
    rewrite_check(rw, is_needed);
    for (size_t i = 0; i < node->attribute_count && !rw->failed; i++) {
        if (node->attributes[i].graph)
            rewrite_check(rw, find_read(node, node->attributes[i].graph, is_needed, rw->err));
    }
    for (size_t i = 0; i < node->attribute_count && !rw->failed; i++) {
        ValueList *inputs = node->attributes[i].graph ? &node->attributes[i].graph->inputs : NULL;
        if (inputs)
            inputs->count -= thin_out(inputs->ids + inputs->count, count, is_needed);
    }
    const size_t dropped =
        rw->failed ? 0 : thin_out(node->inputs + node->input_count, count, is_needed);
    node->input_count -= dropped;
    node->capture_count -= dropped;
    free(is_needed);
}
