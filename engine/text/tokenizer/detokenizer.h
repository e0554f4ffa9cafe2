/* Turns ids back into text, one at a time. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"
#include "engine/text/tokens.h"

#define REPLACEMENT_CHAR "\xEF\xBF\xBD"
#define CONTINUATION_PREFIX "##"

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
    bool joins_continuations; /* but not those with CONTINUATION_PREFIX, which goes */
    bool joins_punctuation;   /* nor punctuation and English contractions */
    bool marks_are_spaces;
    bool drop_first_marks; /* those of the first piece */
    ByteCoding bytes;
    bool drop_first_space;
    bool trim;     /* white space at both ends */
    bool clean_up; /* spaces before punctuation and English contractions */
} DecodeRules;

typedef struct {
    DecodeRules rules;
    Span *pieces; /* what each id decodes to; `data` is NULL for none */
    size_t id_count;
    Token unknown; /* or NO_TOKEN */
} Detokenizer;

static inline bool detokenizer_skips(const Detokenizer *detokenizer, Token id)
{
    return (size_t)id >= detokenizer->id_count || !detokenizer->pieces[id].data;
}

/* Decodes a sequence as it grows, into pieces that are whole UTF-8. */
typedef struct TextStream TextStream;

TextStream *detokenizer_stream(const Detokenizer *detokenizer, Error *err);
void text_stream_close(TextStream *stream);

/* Makes the unknown token give REPLACEMENT_CHAR, where transformers leaves it out. */
void text_stream_mark_unknown(TextStream *stream);

/* Forgets all ids. With `follows_text` the next ones go on from other text, such as a prompt, so
 * their first space stays. */
void text_stream_restart(TextStream *stream, bool follows_text);

/* Adds ids, and appends the text that no later id can change: with `last`, all the rest. */
bool text_stream_push(TextStream *stream, const Token *ids, size_t count, bool last, Buffer *out,
                      Error *err);

/* Adds a piece as the vocabulary spells it. Its text comes with the next push. */
void text_stream_add_piece(TextStream *stream, Span piece);

/* Makes `to`, a stream of the same tokenizer, go on from where `from` is. If memory runs out, its
 * next push fails. */
void text_stream_copy(TextStream *to, const TextStream *from);

/* Whether it has given some text and holds none back, so that an id's text is its own. */
bool text_stream_is_settled(const TextStream *stream);

/* Appends the bytes that are held back, as they stand now. The last may be part of a character. */
void text_stream_append_held(const TextStream *stream, Buffer *out);

/* The size of the whole characters that are held back, as they stand now. */
bool text_stream_held_size(const TextStream *stream, size_t *out, Error *err);

/* Appends the whole characters that an id would add. */
bool text_stream_preview(const TextStream *stream, Token id, Buffer *out, Error *err);
