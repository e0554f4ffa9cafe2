#include <math.h>
#include <string.h>

#include "engine/graph/passes/rewrite.h"

bool node_is(const Node *node, const char *op)
{
    return node && strcmp(node->op->name, op) == 0;
}

bool node_is_any(const Node *node, const char *const *ops)
{
    while (*ops && !node_is(node, *ops))
        ops++;
    return *ops != NULL;
}

bool node_is_plain(const Node *node)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].graph)
            return false;
    }
    return strncmp(node->op->name, "Random", strlen("Random")) != 0;
}

Node *match(const Rewriter *rw, ValueId id, const char *op)
{
    Node *node = match_producer(rw, id);
    return node_is(node, op) ? node : NULL;
}

Node *match_sole(const Rewriter *rw, ValueId id, const char *op)
{
    return match_readers(rw, id) == 1 ? match(rw, id, op) : NULL;
}

bool match_scalar(const Rewriter *rw, ValueId id, int most_rank, float *value)
{
    const Tensor *tensor = match_constant(rw, id);
    if (!tensor || tensor->dtype != DTYPE_F32 || tensor->shape.rank > most_rank ||
        shape_count(&tensor->shape) != 1)
        return false;
    *value = *(const float *)tensor->data;
    return true;
}

bool match_number(const Rewriter *rw, ValueId id, double wanted)
{
    float value;
    return match_scalar(rw, id, 0, &value) && fabs(value - wanted) <= 2e-7 * fabs(wanted);
}

ValueId match_beside(const Node *node, ValueId id)
{
    for (size_t side = 0; side < 2 && id != NO_VALUE; side++) {
        if (node_input(node, side) == id)
            return node_input(node, 1 - side);
    }
    return NO_VALUE;
}

ValueId match_beside_number(const Rewriter *rw, const Node *node, double wanted)
{
    for (size_t side = 0; side < 2; side++) {
        if (match_number(rw, node_input(node, side), wanted))
            return node_input(node, 1 - side);
    }
    return NO_VALUE;
}

const int64_t *match_ints(const Rewriter *rw, const Node *node, size_t input, const char *name,
                          size_t *count)
{
    if (node_input(node, input) == NO_VALUE)
        return node_ints(node, name, count);
    const Tensor *list = match_constant(rw, node->inputs[input]);
    const bool usable = list && list->dtype == DTYPE_I64 && list->shape.rank == 1;
    *count = usable ? shape_count(&list->shape) : 0;
    return usable ? list->data : NULL;
}

bool match_one_int(const Rewriter *rw, ValueId id, int64_t wanted)
{
    const Tensor *list = match_constant(rw, id);
    return list && list->dtype == DTYPE_I64 && shape_count(&list->shape) == 1 &&
           *(const int64_t *)list->data == wanted;
}

const int64_t *match_perm(const Node *node, size_t *rank)
{
    *rank = 0;
    const int64_t *perm = node_is(node, "Transpose") ? node_ints(node, "perm", rank) : NULL;
    bool taken[MAX_RANK] = {0};
    for (size_t i = 0; i < *rank; i++) {
        if (*rank > MAX_RANK || (uint64_t)perm[i] >= *rank || taken[perm[i]])
            return NULL;
        taken[perm[i]] = true;
    }
    return *rank > 0 ? perm : NULL;
}
