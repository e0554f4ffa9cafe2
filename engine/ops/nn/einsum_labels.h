#pragma once

#include "engine/ops/nn/contraction.h"

/* Checks what can be checked of an Einsum node's equation without its inputs. */
bool einsum_check(const Node *node, Error *err);

/* Labels the inputs' axes by the equation, and gives the output's shape. */
bool einsum_label(const OpPlan *plan, Contraction *contraction, Shape *shape, Error *err);
