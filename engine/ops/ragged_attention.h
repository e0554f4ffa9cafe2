/* Attention over a ragged batch and its requests' caches. */
#pragma once

#include "engine/ops/ragged.h"

typedef enum {
    ATTENTION_ENCODE,            /* each row sees its whole segment; nothing is cached */
    ATTENTION_PROMPT,            /* each row joins the shared cache, and sees it up to itself */
    ATTENTION_CROSS,             /* each row sees the shared cache; the input holds queries only */
    ATTENTION_STEP,              /* each row joins its beam's path, and sees that */
    ATTENTION_STEP_AFTER_PROMPT, /* and sees the shared cache before it */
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
} AttentionParams;

/* [rows, queries | keys | values] -> [rows, query_heads * head_size] */
extern const OpDef op_ragged_attention;

/* Stores [rows, keys | values] in the shared caches. It has no output. */
extern const OpDef op_store_keys;
