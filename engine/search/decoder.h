/* Steps many searches at once over a decoder: a transformer, or a pipeline's unrolled network. */
#pragma once

#include <stdatomic.h>

#include "engine/graph/executor.h"
#include "engine/search/search.h"

/* One search, and what the decoder keeps for it. */
typedef struct {
    Search *search; /* NULL for work that is over once it is read */
    void *work;     /* what the decoder needs beyond the search's spec, if anything */
    const atomic_bool *stopped;

    void *state;
    bool is_read; /* so its search can step */
    bool failed;
    Error error;
} Decoding;

typedef struct Decoder Decoder;

/* One thread calls it at a time. */
struct Decoder {
    Workspace *workspace;
    void (*close)(Decoder *decoder);

    /* A state is closed even if it fails to open, and may be closed part way through its input. */
    bool (*open_state)(Decoder *decoder, Decoding *decoding, Error *err);
    void (*close_state)(Decoder *decoder, Decoding *decoding);

    /* Does a short stretch of the work that comes before a first step, and a shorter one when a
     * stream waits. `unread` is oldest first, and may be reordered. */
    void (*read)(Decoder *decoder, Decoding **unread, size_t count, bool stream_waits);

    /* Whether two searches can share a step; NULL if all can. A decoder that has it leaves its
     * states as they were when a step fails, and each search then goes again alone. */
    bool (*can_join)(const Decoding *a, const Decoding *b);

    /* Feeds each search's last tokens. Gives scores, [all their rows, vocabulary], which the caller
     * may overwrite and which last until the next step; or NULL. */
    float *(*step)(Decoder *decoder, Decoding *const *batch, size_t count, Error *err);

    /* Follows a search that has advanced: row i now continues row search_parents()[i]. */
    bool (*reorder)(Decoder *decoder, Decoding *decoding, Error *err);
};

static inline void decoding_fail(Decoding *decoding, const Error *err)
{
    decoding->failed = true;
    decoding->error = *err;
}

/* Moves those that can join batch[0] to just after it, and counts them with it. */
size_t decoding_group(Decoding **batch, size_t count,
                      bool (*can_join)(const Decoding *a, const Decoding *b));

/* Advances each search by one token, and may reorder `batch`. A failure is left in its Decoding. */
void decoder_advance(Decoder *decoder, Decoding **batch, size_t count);
