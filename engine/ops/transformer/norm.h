#pragma once

#include "engine/ops/op.h"

/* Normalises x over its last axis. Its params are a Norm. */
extern const OpDef op_norm;
