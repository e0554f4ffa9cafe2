/* An output layer whose params are a Screen. Both take x [rows, depth], and give [rows, columns].
 */
#pragma once

#include "engine/kernels/screen.h"
#include "engine/ops/op.h"

extern const OpDef op_estimate_logits;

/* Costs more than a Linear only with few rows, since it packs each panel as it goes. */
extern const OpDef op_exact_logits;
