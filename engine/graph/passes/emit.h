/* Shorthand for rules that write one operator in terms of others. Each gives a value, and `origin`
 * is the rule's own node. */
#pragma once

#include <string.h>

#include "engine/graph/passes/rewrite.h"

enum {
    EMITTED_OPSET = 24 /* whose meanings they take, where a rule gives it to its node */
};

static inline ValueId emit(Rewriter *rw, const Node *origin, const char *op, Ids inputs)
{
    return rewrite_emit(rw, origin, op_find(op), inputs);
}

/* Constants of rank 0. */
static inline ValueId emit_number(Rewriter *rw, float value)
{
    return rewrite_constant(rw, &(Tensor){.dtype = DTYPE_F32, .data = &value});
}

static inline ValueId emit_integer(Rewriter *rw, int64_t value)
{
    return rewrite_constant(rw, &(Tensor){.dtype = DTYPE_I64, .data = &value});
}

/* The number, in whichever type `like` has. */
static inline ValueId emit_number_like(Rewriter *rw, const Node *origin, float value, ValueId like)
{
    return emit(rw, origin, "CastLike", IDS(emit_number(rw, value), like));
}

/* x + y, or x where y is omitted. */
static inline ValueId emit_sum(Rewriter *rw, const Node *origin, ValueId x, ValueId y)
{
    return y == NO_VALUE ? x : emit(rw, origin, "Add", IDS(x, y));
}

typedef struct {
    const int64_t *values;
    size_t count;
} Ints;

#define INTS(...) ((Ints){(int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))})

/* These set an attribute of the node that was emitted for `id`. */
static inline ValueId with_ints(Rewriter *rw, ValueId id, const char *name, Ints list)
{
    rewrite_set_ints(rw, match_producer(rw, id), name, list.values, list.count);
    return id;
}

static inline ValueId with_int(Rewriter *rw, ValueId id, const char *name, int64_t value)
{
    return with_ints(rw, id, name, INTS(value));
}

static inline ValueId with_float(Rewriter *rw, ValueId id, const char *name, float value)
{
    rewrite_set_float(rw, match_producer(rw, id), name, value);
    return id;
}

/* `text` is a literal. */
static inline ValueId with_text(Rewriter *rw, ValueId id, const char *name, const char *text)
{
    const Tensor value = {.dtype = DTYPE_BYTES, .data = &(Bytes){text, strlen(text)}};
    rewrite_set_attribute(rw, match_producer(rw, id), name, &value);
    return id;
}

/* An operator of one input and one list. */
static inline ValueId emit_listed(Rewriter *rw, const Node *origin, const char *op, ValueId x,
                                  const char *name, Ints list)
{
    return with_ints(rw, emit(rw, origin, op, IDS(x)), name, list);
}

/* Another operator with the origin's own attributes. */
static inline ValueId emit_alike(Rewriter *rw, const Node *origin, const char *op, Ids inputs)
{
    const ValueId id = emit(rw, origin, op, inputs);
    Node *node = match_producer(rw, id);
    if (node) {
        node->attributes = origin->attributes;
        node->attribute_count = origin->attribute_count;
    }
    return id;
}

/* [x.shape[axis]] */
static inline ValueId emit_length(Rewriter *rw, const Node *origin, ValueId x, int64_t axis)
{
    const ValueId shape = emit_listed(rw, origin, "Shape", x, "start", INTS(axis));
    return with_int(rw, shape, "end", axis == -1 ? MAX_RANK : axis + 1);
}

/* 0, 1, 2 and so on, up to before the one element of `count`. */
static inline ValueId emit_positions(Rewriter *rw, const Node *origin, ValueId count)
{
    return emit(rw, origin, "Range", IDS(emit_integer(rw, 0), count, emit_integer(rw, 1)));
}

/* Fails the sweep, by the name of what the node has, if `has` is true. */
static inline void refuse_if(Rewriter *rw, bool has, const char *what)
{
    if (has && !rw->failed)
        rewrite_check(rw, error_set(rw->err, ERR_UNSUPPORTED, "%s is unsupported", what));
}

typedef struct {
    const char *op;
    Rule *rule;
} OperatorRule;

/* Applies the rule of the node's operator, if the list, which ends with {0}, has one. */
static inline void apply_listed(Rewriter *rw, Node *node, const OperatorRule *rules)
{
    while (rules->op && !node_is(node, rules->op))
        rules++;
    if (rules->op) {
        node->opset = EMITTED_OPSET;
        rules->rule(rw, node);
    }
}
