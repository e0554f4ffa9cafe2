#include <string.h>

#include "engine/graph/passes/passes.h"

enum {
    KEY_BYTES = 512,
    SMALL_BYTES = 64, /* constants up to this size are told apart by content */
};

/* Says what a node computes. One that overflows is not merged. */
typedef struct {
    char bytes[KEY_BYTES];
    size_t size;
} Key;

static void add(Key *key, const void *data, size_t size)
{
    if (size > 0 && key->size + size <= KEY_BYTES)
        memcpy(key->bytes + key->size, data, size);
    key->size += size;
}

static void add_number(Key *key, int64_t number)
{
    add(key, &number, sizeof number);
}

/* Strings count by their addresses, which errs toward not merging. */
static void add_tensor(Key *key, const Tensor *tensor)
{
    add_number(key, tensor->dtype);
    add_number(key, tensor->shape.rank);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        add_number(key, tensor->shape.dims[axis]);
    add(key, tensor->data, tensor_bytes(tensor));
}

static void describe(const Rewriter *rw, const Node *node, Key *key)
{
    add(key, &node->op, sizeof node->op);
    add(key, &node->params, sizeof node->params);
    add_number(key, node->opset);
    add_number(key, (int64_t)node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        const Tensor *constant = match_constant(rw, node->inputs[i]);
        const bool is_small = constant && tensor_bytes(constant) <= SMALL_BYTES;
        add_number(key, is_small ? INT64_MIN : node->inputs[i]);
        if (is_small)
            add_tensor(key, constant);
    }
    for (size_t i = 0; i < node->attribute_count; i++) {
        add(key, node->attributes[i].name, strlen(node->attributes[i].name) + 1);
        add_tensor(key, &node->attributes[i].value);
    }
}

void merge_repeats(Rewriter *rw, Node *node)
{
    if (node->output_count != 1 || !node_is_plain(node))
        return;
    Key key = {0};
    describe(rw, node, &key);
    if (key.size > KEY_BYTES)
        return;
    const ValueId earlier = string_map_get(&rw->seen, key.bytes, key.size);
    if (earlier != NO_VALUE) {
        rewrite_bypass(rw, node, earlier);
        return;
    }
    const char *kept = arena_copy(&rw->keys, key.bytes, key.size, rw->err);
    rewrite_check(rw, kept && string_map_put(&rw->seen, kept, key.size, node->outputs[0], rw->err));
}
