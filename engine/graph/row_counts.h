/* Follows the number of rows through the arithmetic with which exporters compute shapes. */
#pragma once

#include "engine/graph/slot.h"
#include "engine/ops/op.h"

/* Finds RowLayout.counts for the node's output. Gives false unless each element is either in
 * proportion to the number of rows or the same for any. */
bool row_counts_follow(const OpPlan *plan, const Slot *slots, size_t rows, uint32_t *out);
