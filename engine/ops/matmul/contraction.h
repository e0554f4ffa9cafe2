/* Sums of products over labelled axes, an element at a time, for any type of number. It serves the
 * cases of Einsum and MatMul that are not one FP32 multiplication. */
#pragma once

#include "engine/ops/general/arguments.h"

enum {
    MAX_LABELS = 2 * MAX_RANK,
    MAX_OPERANDS = 2,
};

/* The operands are the node's inputs. Labels from `kept` on are summed over. */
typedef struct {
    int labels;
    int kept;
    size_t sizes[MAX_LABELS];
    size_t strides[MAX_OPERANDS][MAX_LABELS]; /* 0 where an operand lacks the label */
} Contraction;

/* Checks the inputs' types, describes the output and sets the first phase. */
bool contraction_configure(const Contraction *contraction, OpPlan *plan, const Shape *shape,
                           Error *err);
void contraction_run(const Contraction *contraction, const OpPlan *plan, const OpWork *work);
