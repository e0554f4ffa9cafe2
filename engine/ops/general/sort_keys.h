/* Numbers of any type as unsigned keys that compare as they do. NaN counts as the largest. */
#pragma once

#include "engine/ops/op.h"

/* A `flip` that puts keys in the opposite order. */
#define SORT_DESCENDING UINT64_MAX

/* Writes the keys of at most BLOCK elements, from `first` on and `step` apart. Gives the largest.
 */
uint64_t sort_keys_read(const Kernels *kernels, uint64_t *keys, uint64_t flip, const Tensor *tensor,
                        size_t first, size_t step, size_t n);

/* Sorts by rising key, in linear time, and keeps the order of equals. `spare` has room for `n`. */
void radix_sort(SortKey *items, SortKey *spare, size_t n);
