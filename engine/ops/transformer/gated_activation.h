#pragma once

#include "engine/ops/op.h"

/* [rows, gate | value] -> activation(gate) * value. Its params are an Activation. */
extern const OpDef op_gate;
