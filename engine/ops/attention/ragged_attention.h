/* Attention over a ragged batch and its requests' caches. Rows are packed with no padding. */
#pragma once

#include "engine/ops/attention/kv_cache.h"
#include "engine/ops/op.h"

/* While tokens are read, a segment's rows are consecutive tokens from `position` on. In a decoding
 * step they are its beams, all at `position`. */
typedef struct {
    size_t first_row;
    size_t rows;
    size_t position;
    KvCache *cache;
    float *weight_sums; /* NULL, or [query heads, rows, shared tokens]; see `reports_weights` */
} Segment;

struct RaggedBatch {
    const Segment *segments;
    size_t count;
};

typedef enum {
    ATTENTION_ENCODE, /* each row sees its whole segment; nothing is cached */
    ATTENTION_PROMPT, /* each row joins the shared cache, and sees it up to itself */
    ATTENTION_CROSS,  /* each row sees the shared cache; the input holds queries only */
    ATTENTION_STEP,   /* each row joins its beam's path, and sees that after any prompt */
    ATTENTION_PREFIX, /* the rows join one path in turn, with the bits of as many steps */
} AttentionKind;

/* What is added to a score, by head and by the key's position less the query's. */
typedef struct {
    const float *table; /* [heads, 2 * reach + 1], or NULL */
    size_t reach;
} RelativeBias;

typedef struct {
    AttentionKind kind;
    KvShape kv;
    size_t query_heads; /* a multiple of kv.heads */
    size_t layer;
    float scale;
    RelativeBias bias;
    bool reports_weights; /* it adds them to the `weight_sums` of segments that have those */
} AttentionParams;

/* [rows, queries | keys | values] -> [rows, query_heads * head_size] */
extern const OpDef op_ragged_attention;

/* Stores [rows, keys | values] in the caches, as attention would. It has no output. */
extern const OpDef op_store_keys;
