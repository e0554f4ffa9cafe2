/* Turns pieces back into text, one piece at a time. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

typedef enum {
    BYTES_NONE,
    BYTES_ALPHABET, /* every piece is in the byte-level alphabet */
    BYTES_RUNS,     /* <0xNN> pieces; one bad byte spoils all of its run */
    BYTES_SINGLE,   /* <0xNN> pieces; each bad byte is replaced alone */
    BYTES_VALID,    /* <0xNN> pieces; bad bytes are left out */
} ByteCoding;

/* The stages, in the order in which they apply. */
typedef struct {
    bool join_with_spaces;
    bool marks_are_spaces;
    bool drop_first_marks; /* those of the first piece */
    ByteCoding bytes;
    bool drop_first_space;
    bool trim;     /* white space at both ends */
    bool clean_up; /* spaces before punctuation and English contractions */
} DecodeRules;

/* Starts as {.rules = ...}. Each buffer holds what its stage cannot pass on yet. */
typedef struct {
    const DecodeRules *rules;
    bool has_pieces;
    bool has_text;
    Buffer bytes;
    Buffer untrimmed;
    Buffer uncleaned;
} Detokenizer;

void detokenizer_add(Detokenizer *state, Span piece);

/* Appends the text that no later piece can change: with `last`, all the rest. */
bool detokenizer_take(Detokenizer *state, bool last, Buffer *out, Error *err);

/* Forgets all pieces. After other text, the first space is no longer one that encoding added. */
void detokenizer_restart(Detokenizer *state, bool follows_text);

/* Reuses the memory of `to`. If that cannot grow, its next take fails. */
void detokenizer_copy(Detokenizer *to, const Detokenizer *from);

/* Leaves out the bytes of a character that is not whole yet. */
void detokenizer_drop_partial(Detokenizer *state);

void detokenizer_free(Detokenizer *state);
