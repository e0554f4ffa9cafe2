/* Keeps the cross-attention of every row of a search, to give that of the one that wins. */
#pragma once

#include "engine/base/pool.h"
#include "engine/models/cross_attention.h"
#include "engine/models/families/family.h"
#include "engine/search/search.h"

typedef struct {
    const StackSize *decoder;
    size_t width;   /* the most rows of a step */
    size_t columns; /* the source's tokens */
    size_t steps;   /* so far, with those that given tokens stand for */
    size_t rows;    /* of the step under way */

    float *head_sums;  /* of that step: [heads, rows, columns], so threads share nothing */
    float *means;      /* [steps, width, columns] */
    uint32_t *parents; /* [steps, width]: the row of that step that each of the next continues */
    float *best;       /* [steps, columns] */
} AttentionLog;

/* Writes AttentionParams' `reports` for each layer, [layers, heads]. */
void attention_log_choose_heads(const StackSize *decoder, int32_t *reports);

size_t attention_log_bytes(const StackSize *decoder, const SearchSpec *spec);

/* Close the log even if this fails. Closing accepts one that is zeroed. */
bool attention_log_open(AttentionLog *log, const StackSize *decoder, const SearchSpec *spec,
                        Pool *pool, Error *err);
void attention_log_close(AttentionLog *log, Pool *pool);

/* Gives the `weight_sums` of the step's segment. */
float *attention_log_begin_step(AttentionLog *log, size_t rows);

/* Call it once the search has advanced. Gives none until the search is over. */
CrossAttention attention_log_end_step(AttentionLog *log, const Search *search);
