/* If, Loop, Scan and SequenceMap. They have no `configure` or `run`: the executor steps through
 * their bodies. Their `variant` is a ControlKind. */
#pragma once

#include "engine/ops/op.h"

typedef enum {
    CONTROL_IF,
    CONTROL_LOOP,
    CONTROL_SCAN,
    CONTROL_MAP,
} ControlKind;

static inline bool op_is_control(const OpDef *op)
{
    return !op->configure;
}
