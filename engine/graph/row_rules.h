/* What each operator does with the axes of its inputs, for engine/graph/row_guard.h. */
#pragma once

#include "engine/ops/op.h"

enum {
    NO_AXIS = -1
};

/* An axis of one input of a configured node, and one of its outputs. */
typedef struct {
    const OpPlan *plan;
    size_t input;
    int axis; /* for an input that lists sizes, the place in that list */
    size_t output;
} AxisPath;

typedef enum {
    ROWS_MAPPED,
    ROWS_REGROUPED, /* the same elements under another shape */
    ROWS_RESHAPED,  /* likewise, and input 1 asks for that shape */
    ROWS_SQUEEZED,
    ROWS_MEASURED,
    ROWS_NUMBERED,
    ROWS_LOOKED_UP, /* mapped, but its indices may also pick from their own row */
    ROWS_RANDOM,
} RowEffect;

/* What it makes of sizes that grow with the number of rows. */
typedef enum {
    COUNTS_USED, /* as data, for all that is known */
    COUNTS_KEPT,
    COUNTS_GATHERED,
    COUNTS_SLICED,
    COUNTS_JOINED,
    COUNTS_FOLDED,
    COUNTS_MULTIPLIED,
    COUNTS_DIVIDED,
    COUNTS_COMPARED,
    COUNTS_CHOSEN,
} CountEffect;

struct RowRule {
    const char *ops; /* each between spaces */
    /* The output's axis on which each position follows from that position alone, or NO_AXIS. */
    int (*map)(AxisPath path);
    /* Sets of inputs. The others are settings, which must be the same for all rows. */
    unsigned data;
    unsigned sizes;  /* lists of the output's */
    unsigned unread; /* but for their type */
    RowEffect effect;
    CountEffect counts;
};

/* An operator that has no rule of its own is taken to look across every axis. */
const RowRule *row_rule_of(const OpDef *op);

/* The last bit stands for all later inputs too. */
static inline bool row_rule_lists(unsigned inputs, size_t input)
{
    return inputs >> (input < 31 ? input : 31) & 1;
}
