/* Operators that reduce each segment of a ragged batch to its wanted rows, or to one. */
#pragma once

#include "engine/ops/attention/ragged_attention.h"

typedef enum {
    POOLING_FIRST,
    POOLING_MAX,
    POOLING_MEAN,
    POOLING_SUM_OVER_ROOT, /* of the number of rows */
    POOLING_WEIGHTED_MEAN, /* by position, from 1 */
    POOLING_LAST,
    POOLING_MODE_COUNT,
} PoolMode;

typedef struct {
    PoolMode modes[POOLING_MODE_COUNT];
    size_t count;
} PoolingParams;

/* [rows, width] -> [segments, modes * width], from each segment's wanted rows: one or more */
extern const OpDef op_pool_segments;

/* [rows, width] -> [all the wanted rows, width]. It has no params. */
extern const OpDef op_wanted_rows;
