/* Einsum's equations. */
#pragma once

#include "engine/ops/matmul/contraction.h"

enum {
    MOST_TERMS = 16, /* of inputs; a pass leaves each node MAX_OPERANDS */
};

typedef struct {
    char letters[MAX_RANK];
    int count;
    int ellipsis; /* the letters before it, or -1 */
} EinsumTerm;

typedef struct {
    EinsumTerm inputs[MOST_TERMS];
    EinsumTerm output; /* as it is written, or implied */
} Equation;

bool einsum_parse(const Node *node, Equation *equation, Error *err);

/* Labels the inputs' axes by the equation, and gives the output's shape. `crosses` tells whether
 * the output has an axis that one operand lacks, whatever its length. */
bool einsum_label(const OpPlan *plan, Contraction *contraction, Shape *shape, bool *crosses,
                  Error *err);

/* For a node that is configured: where the output has an axis of an operand, unless it is summed.
 */
bool einsum_find_axis(const OpPlan *plan, size_t operand, int axis, int *out);
