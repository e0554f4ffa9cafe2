/* Finds strings or numbers in a list that a model has. */
#pragma once

#include "engine/base/string_map.h"
#include "engine/ops/ml/rows.h"

typedef struct {
    StringMap places;
    DType dtype; /* of the list */
} Lookup;

/* It lies in the arena, and borrows the list's strings. Of equal keys, the last is found. */
bool lookup_build(const Tensor *list, Arena *arena, Lookup *out, Error *err);

/* Fails unless both the tensor and the list hold strings, or both numbers. */
bool lookup_check(const Lookup *lookup, const Tensor *x, Error *err);

/* The place in the list of an element, or -1. NaN finds NaN. In a list of integers, a fraction
 * finds its whole part. */
int32_t lookup_find(const Lookup *lookup, const Tensor *x, size_t index);
