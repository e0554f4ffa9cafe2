/* Feeds the graphs of a transformer that has a decoder with ragged batches of requests. */
#pragma once

#include "engine/models/decoder.h"
#include "engine/models/transformer/transformer.h"

extern const Decoder transformer_decoder;

/* The most memory that the transformer keeps for one search. */
size_t transformer_state_bytes(const Work *work);
