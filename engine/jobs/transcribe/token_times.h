/* When each token was spoken, from where the alignment heads looked as they read it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

/* Head h's row for token t is at weights + h * head_stride + t * token_stride. */
typedef struct {
    const float *weights;
    size_t head_stride;
    size_t token_stride;
    size_t heads;
    size_t tokens;
    size_t positions; /* that have sound; at least one */
} Alignment;

/* Writes the position at which each token ends. They never go back. */
bool token_times_find(const Alignment *alignment, size_t *ends, Error *err);
