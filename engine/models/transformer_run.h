/* Runs a transformer's graphs over ragged batches of requests, on one lane. */
#pragma once

#include "engine/models/transformer.h"
#include "engine/search/decoder.h"

/* What the transformer keeps for one search. */
typedef struct {
    KvCache cache;
    const Token *input;
    size_t read; /* tokens of it so far */
} TransformerState;

size_t transformer_state_bytes(const Transformer *model, const SearchSpec *spec);

/* Close the state even if this fails. */
bool transformer_state_open(TransformerState *state, const Transformer *model,
                            const SearchSpec *spec, Pool *pool, Error *err);
void transformer_state_close(TransformerState *state);

/* The rows of the next pass over its input: all of an encoder's, or a chunk of a prompt. Decoding
 * can begin when there are none. */
size_t transformer_unread_rows(const TransformerState *state, const Transformer *model);

/* One run of one of the graphs. Its execution can be paused between nodes. */
typedef struct {
    const Transformer *model;
    Execution *execution;
    Segment *segments;
    size_t segment_capacity;
    RaggedBatch batch;
    TokenList tokens;
    TokenList positions;
} TransformerPass;

/* Close the pass even if this fails. */
bool transformer_pass_open(TransformerPass *pass, const Transformer *model, const Graph *graph,
                           Workspace *workspace, Error *err);
void transformer_pass_close(TransformerPass *pass);

/* Starts the reader graph on each state's unread rows, and counts them as read. */
bool transformer_start_reading(TransformerPass *pass, Decoding *const *batch, size_t count,
                               Error *err);

/* A Decoder whose states are TransformerStates. */
typedef struct {
    Decoder decoder;
    TransformerPass pass;
} TransformerDecoder;

/* Close its pass even if this fails. */
bool transformer_decoder_open(TransformerDecoder *out, const Transformer *model,
                              Workspace *workspace, Error *err);
