/* A transformer of any family: its weights, and the graphs that use them. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/models/families/family.h"
#include "engine/models/transformer/sample.h"
#include "engine/ops/attention/ragged_attention.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/transformer/embedding.h"
#include "engine/ops/transformer/norm.h"
#include "engine/ops/transformer/pooling.h"
#include "engine/ops/transformer/rotary.h"

typedef struct {
    Norm norm;
    LinearParams in;         /* queries, keys and values; in cross-attention, the queries */
    LinearParams from_input; /* cross-attention's keys and values */
    HeadNorms head_norms;
    LinearParams out;
    Norm out_norm;
} AttentionWeights;

typedef struct {
    AttentionWeights self;
    AttentionWeights cross;
    Norm feed_forward_norm;
    LinearParams up;
    LinearParams down;
    Norm down_norm;
} Layer;

enum {
    MOST_DENSE_LAYERS = 4
};

/* One layer of a readout. It may lack either of its first two parts. */
typedef struct {
    LinearParams linear;
    Norm norm;
    bool to_unit_length;
} DenseLayer;

/* What HEAD_READOUT makes of a text's rows. */
typedef struct {
    PoolingParams pooling; /* with no modes, each row goes on by itself */
    DenseLayer layers[MOST_DENSE_LAYERS];
    size_t layer_count;
    size_t width; /* of the result */
} Readout;

typedef struct {
    const StackLayout *layout; /* NULL when the family lacks this stack */
    StackSize size;
    bool is_decoder;
    size_t max_positions;
    EmbeddingParams tokens; /* of FRONT_TOKENS */
    EmbeddingParams types;
    LinearParams convolutions[2]; /* of FRONT_AUDIO */
    EmbeddingParams positions;    /* these are used as the family's positions need */
    RelativeBias relative_bias;
    RotaryParams rotary;
    RotaryParams local_rotary;
    RelativeBias window; /* hides from local layers what is out of their reach */
    Norm embedding_norm;
    Layer *layers;
    Norm final_norm;
    LinearParams logits; /* of HEAD_LANGUAGE */
    Screen *screen;      /* NULL, or what multiplies by those weights, which are then of width 1 */
    Readout readout;
} Stack;

typedef struct {
    const Family *family;
    Architecture architecture;
    size_t max_positions; /* of tokens, in either stack */
    size_t label_count;   /* when its readout is the checkpoint's classifier */
    bool labels_tokens;
    const int32_t *reports; /* NULL, or AttentionParams' for each layer's cross-attention */
    size_t report_count;    /* of their places */
    Arena weights;
    Stack encoder;
    Stack decoder;
    KvShape kv; /* the decoder's */

    /* Each takes its front's input, and then I32 positions and type ids, [rows], as it needs them.
     * All but the first need a decoder. */
    Graph *reader;        /* the encoder, or a decoder-only model's pass over its input */
    Graph *prefix_reader; /* the decoder's pass over the known start of its output */
    Graph *scorer;        /* its pass over a prompt, with logits for the wanted rows */
    Graph *stepper;       /* the decoder and its head */
} Transformer;

/* Reads the weights in a folder, given the fields before them. Only int8 uses the sample. */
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
    const bool skips_padding = family_skips_padding(model->family);
    return (Token)(model->family->position_offset +
                   (skips_padding ? model->architecture.pad_token + 1 : 0));
}

/* Writes the positions of the tokens of an encoder's input. */
void transformer_number_tokens(const Transformer *model, const Token *tokens, size_t count,
                               Token *positions);

/* More than the values of one row that are alive at once, with its share of attention's scratch. */
static inline size_t transformer_row_bytes(const Transformer *model, const Stack *stack)
{
    const size_t attention = stack->size.heads * stack->size.head_size;
    return (3 * model->architecture.hidden + size_max(3 * stack->size.inner, 6 * attention)) *
           sizeof(float);
}

/* Accepts one that is zeroed, or failed to load. */
void transformer_free(Transformer *model);
