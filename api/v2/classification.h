/* Triton's classification extension. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/base/labels.h"
#include "engine/tensor/tensor.h"

typedef struct {
    size_t count;              /* of classes to give; there may be fewer */
    bool is_batch;             /* axis 0 holds rows that are ranked apart */
    const ClassLabels *labels; /* may be NULL */
    const Tensor *keys;        /* the model's own, which stand in for them; may be NULL */
} Classification;

/* The largest elements, descending, as BYTES "value:index" or "value:index:label", of shape
 * [rows, count] or [count]. The result lies in the arena. */
bool classify(const Tensor *scores, const Classification *how, Arena *arena, Tensor *out,
              Error *err);
