/* A transformer of any family: its weights, and the two graphs that use them. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/models/family.h"
#include "engine/ops/embedding.h"
#include "engine/ops/linear.h"
#include "engine/ops/ragged_attention.h"
#include "engine/ops/rotary.h"

typedef struct {
    Norm norm;
    LinearParams in;         /* queries, keys and values; in cross-attention, the queries */
    LinearParams from_input; /* cross-attention's keys and values */
    LinearParams out;
} AttentionWeights;

typedef struct {
    AttentionWeights self;
    AttentionWeights cross;
    Norm feed_forward_norm;
    LinearParams up;
    LinearParams down;
} Layer;

typedef struct {
    StackSize size;
    EmbeddingParams tokens;
    EmbeddingParams positions; /* these three are used as the family's positions need */
    RelativeBias relative_bias;
    RotaryParams rotary;
    Norm embedding_norm;
    Norm final_norm;
    Layer *layers;
} Stack;

typedef struct {
    const Family *family;
    Architecture architecture;
    size_t max_positions; /* in either stack */
    Arena weights;
    Stack encoder;
    Stack decoder;
    LinearParams head;
    KvShape kv; /* the decoder's */

    /* Both take I32 tokens and positions, [rows]. `reader` is the encoder, or a decoder-only
     * model's pass over its prompt: it fills the caches' shared part. `stepper` gives logits. */
    Graph *reader;
    Graph *stepper;
} Transformer;

/* Reads the weights in a folder, given the first three fields. */
bool transformer_load_weights(Transformer *model, const char *folder, const Packer *packer,
                              Error *err);

bool transformer_build_graphs(Transformer *model, Error *err);
