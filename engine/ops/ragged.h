/* Which rows of a batch belong to which request. Rows are packed with no padding. */
#pragma once

#include "engine/ops/kv_cache.h"
#include "engine/ops/op.h"

/* While an input is read, a segment's rows are consecutive tokens from `position` on. In a decoding
 * step they are its beams, all at `position`. */
typedef struct {
    size_t first_row;
    size_t rows;
    size_t position;
    KvCache *cache;
} Segment;

struct RaggedBatch {
    const Segment *segments;
    size_t count;
};
