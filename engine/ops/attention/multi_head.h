/* Attention for every head of a batch, over tensors of any layout. */
#pragma once

#include "engine/ops/general/arguments.h"

/* Where element [batch][head][row][column] lies. Strides count elements, and are 0 to broadcast. */
typedef struct {
    size_t batch;
    size_t head;
    size_t row;
    size_t column;
} HeadStrides;

/* What `scores` records, by the numbers of ONNX's qk_matmul_output_mode. */
typedef enum {
    STAGE_SCALED = 0,
    STAGE_MASKED = 1,
    STAGE_CAPPED = 2,
    STAGE_WEIGHTS = 3,
} ScoreStage;

/* Keys and values have one stride of 1, of row or column. The others' columns have stride 1. */
typedef struct {
    size_t batches;
    size_t heads;
    size_t group; /* heads that share keys and values */
    size_t rows;
    size_t key_count;
    size_t key_size;
    size_t value_size;
    HeadStrides queries, keys, values, mask, out;

    float scale;
    float softcap; /* 0 for none */
    bool causal;   /* row r sees the first `past + r + 1` keys */
    size_t past;
    bool zeroes_nan;
    ScoreStage stage;

    size_t chunk; /* set by multi_head_plan: the rows in an item */
} MultiHead;

typedef struct {
    const float *queries;
    const float *keys;
    const float *values;
    const float *mask; /* NULL, or added to the scores */
    float *out;
    float *scores; /* NULL, or [batches, heads, rows, key_count] */
} HeadData;

/* The strides of a tensor that broadcasts to rank 4. */
HeadStrides head_strides(const Shape *shape);

OpPhase multi_head_plan(MultiHead *heads, OpPlan *plan);
void multi_head_run(const MultiHead *heads, const HeadData *data, const OpPlan *plan,
                    const OpWork *work);
