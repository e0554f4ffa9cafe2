/* An output layer whose params are a Screen. Both take x [rows, depth], and give [rows, columns].
 */
#pragma once

#include "engine/kernels/screen.h"
#include "engine/ops/op.h"

/* Comes before either, if the table is smoothed. Its params are the Smoothing. */
extern const OpDef op_smooth_rows;

extern const OpDef op_estimate_logits;

/* Costs more than a Linear only with few rows, since it packs each panel as it goes. */
extern const OpDef op_exact_logits;
