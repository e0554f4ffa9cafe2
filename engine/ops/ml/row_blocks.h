/* The products of rows with vectors, for linear models and SVMs. */
#pragma once

#include "engine/ops/ml/scoring.h"

/* Packs an FP32 attribute that holds `count` vectors, one after another. */
bool vectors_pack(const Node *node, const char *name, size_t count, const Packer *packer,
                  Packed *out, Error *err);

/* Rows that are scored together, with scratch memory for their features and `floats` more each. */
typedef struct {
    size_t first;
    size_t rows;
    const float *features;
    float *spare;
} RowBlock;

typedef void BlockScorer(const OpPlan *plan, const RowBlock *block);

/* Checks the input, describes the outputs and plans blocks. */
bool blocks_configure(OpPlan *plan, const Scoring *scoring, const Packed *vectors, size_t floats,
                      Error *err);
void blocks_run(const OpPlan *plan, const OpWork *work, BlockScorer *score);

/* Writes [rows, vectors] with rows `stride` apart. `bias` may be NULL. */
void block_multiply(const OpPlan *plan, const RowBlock *block, const Packed *vectors,
                    const float *bias, float *out, size_t stride);
