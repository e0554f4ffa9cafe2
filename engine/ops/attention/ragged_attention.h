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
    bool appends; /* its rows join the shared cache; in a step, the one row does as a prompt's */
    const float *input_bias; /* NULL, or added to the scores of the keys of an encoder's input */

    /* NULL, or for each reported head [rows, shared tokens], `weight_stride` apart. */
    float *weight_sums;
    size_t weight_stride;

    /* The rows that are pooled or scored. */
    size_t first_wanted;
    size_t wanted;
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
    size_t head_stride; /* 0 when all heads share one row */
} RelativeBias;

enum {
    NOT_REPORTED = -1
};

typedef struct {
    AttentionKind kind;
    KvShape kv;
    size_t query_heads; /* a multiple of kv.heads */
    size_t layer;
    float scale;
    RelativeBias bias;
    size_t window_reach; /* 0, or the distance past which the bias hides every key */
    bool may_round;      /* an encoder's products to bytes */

    /* NULL, or for each query head the place in a segment's `weight_sums` to which its weights are
     * added, or NOT_REPORTED. */
    const int32_t *reports;
} AttentionParams;

/* [rows, queries | keys | values] -> [rows, query_heads * head_size] */
extern const OpDef op_ragged_attention;

/* Stores [rows, keys | values] in the caches, as attention would. It has no output. */
extern const OpDef op_store_keys;
