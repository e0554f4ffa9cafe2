/* Triton's classification extension. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/tensor/tensor.h"

typedef struct {
    size_t count;  /* of classes to give; there may be fewer */
    bool is_batch; /* axis 0 holds rows that are ranked apart */
    const char *const *labels;
    size_t label_count;
} Classification;

/* The largest elements, descending, as BYTES "value:index" or "value:index:label", of shape
 * [rows, count] or [count]. The result lies in the arena. */
bool classify(const Tensor *scores, const Classification *how, Arena *arena, Tensor *out,
              Error *err);
