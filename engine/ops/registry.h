/* The ONNX operators, by name. */
#pragma once

#include "engine/ops/op.h"

/* NULL for an operator that beamd lacks. */
const OpDef *op_find(const char *name);

/* An operator outside the standard domain is named with its own, as "ai.onnx.ml.Scaler" is. */
const OpDef *op_find_in(const char *domain, const char *name);

/* Each operator in turn; NULL past the last. */
const OpDef *op_at(size_t index);

/* Whether it has one input, and maps each element alone. */
bool op_is_unary(const OpDef *op);
