/* Steps many searches at once over a decoder, of which they see only `step` and `reorder`. */
#pragma once

#include "engine/graph/executor.h"
#include "engine/search/search.h"

/* One search, and what the decoder keeps for it. */
typedef struct {
    Search *search;
    void *state;
    bool failed; /* set by decoder_advance, with the error */
    Error error;
} Decoding;

typedef struct Decoder Decoder;

struct Decoder {
    size_t vocabulary;
    /* Feeds each search's last tokens. Gives logits, [all their rows, vocabulary], which the caller
     * may overwrite and which last until the next step; or NULL. */
    float *(*step)(Decoder *decoder, Decoding *const *batch, size_t count, Error *err);
    /* Makes row i of a state continue what was row parents[i]. */
    void (*reorder)(void *state, const uint32_t *parents, size_t count);
};

/* Advances each search by one token. A failure of one, or of all, is left in its Decoding. */
void decoder_advance(Decoder *decoder, Decoding *const *batch, size_t count, Workspace *workspace);
