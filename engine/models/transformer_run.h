/* Runs a transformer's graphs over ragged batches of requests, on one lane. */
#pragma once

#include "engine/models/transformer.h"
#include "engine/search/decoder.h"

/* The most memory that the transformer keeps for one search. */
size_t transformer_state_bytes(const Transformer *model, const SearchSpec *spec);

Decoder *transformer_decoder_open(const Transformer *model, Workspace *workspace, Error *err);
