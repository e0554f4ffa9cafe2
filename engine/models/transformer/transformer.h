/* A transformer of any family: its weights, and the graphs that use them. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/models/families/family.h"
#include "engine/models/transformer/sample.h"
#include "engine/ops/attention/ragged_attention.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/transformer/embedding.h"
#include "engine/ops/transformer/rotary.h"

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
    const StackLayout *layout; /* NULL when the family lacks this stack */
    StackSize size;
    bool is_decoder;
    EmbeddingParams tokens;    /* of FRONT_TOKENS */
    EmbeddingParams positions; /* these three are used as the family's positions need */
    RelativeBias relative_bias;
    RotaryParams rotary;
    Norm embedding_norm;
    Layer *layers;
    Norm final_norm;
    LinearParams logits; /* of HEAD_LANGUAGE */
} Stack;

typedef struct {
    const Family *family;
    Architecture architecture;
    size_t max_positions; /* in either stack */
    Arena weights;
    Stack encoder;
    Stack decoder;
    KvShape kv; /* the decoder's */

    /* Each takes its front's input and then I32 positions, [rows]. The last two need a decoder. */
    Graph *reader;        /* the encoder, or a decoder-only model's pass over its input */
    Graph *prefix_reader; /* the decoder's pass over the known start of its output */
    Graph *stepper;       /* the decoder and its head */
} Transformer;

/* Reads the weights in a folder, given the first three fields. Only int8 uses the sample. */
bool transformer_load_weights(Transformer *model, const char *folder, const Packer *packer,
                              const TokenSample *sample, Error *err);

bool transformer_build_graphs(Transformer *model, Error *err);

/* A graph that takes consecutive tokens through all of a stack and its head. The caller frees it,
 * even after a failure. */
bool transformer_build_whole_pass(const Transformer *model, const Stack *stack, Graph **out,
                                  Error *err);

/* What a stack's graphs take as the position of its first token. */
static inline Token transformer_first_position(const Transformer *model)
{
    const bool skips_padding = model->family->positions == POSITIONS_SINUSOID_AFTER_PAD;
    return (Token)(model->family->position_offset +
                   (skips_padding ? model->architecture.pad_token + 1 : 0));
}

/* Accepts one that is zeroed, or failed to load. */
void transformer_free(Transformer *model);
