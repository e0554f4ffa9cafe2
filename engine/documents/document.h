/* A file as the passages of text in it, and the same file with other text in their places. All that
 * is not text stays byte for byte. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/buffer.h"
#include "engine/text/span.h"

typedef enum {
    INLINE_TEXT,   /* words, with no escapes left in them */
    INLINE_OPAQUE, /* stands in a sentence as a word does, and stays: code, an image, a name */
    INLINE_OPEN,   /* with the INLINE_CLOSE that matches it, goes around words: a link, emphasis */
    INLINE_CLOSE,
    INLINE_POINT, /* lies between words and keeps its order among its like: a cue's end, an anchor
                   */
} InlineKind;

typedef struct {
    InlineKind kind;
    Span text;   /* what a reader sees of text, or of an opaque piece; otherwise empty */
    Span markup; /* what is written for any piece but text */
} Inline;

/* Text that is read as a whole, such as a paragraph, a heading or a message. It may have several
 * sentences. Pairs nest properly, and a point is not white space: text has the spaces around it. */
typedef struct {
    Inline *pieces;
    size_t count;
    size_t start; /* its bytes in the source */
    size_t end;
    const void *context; /* the format's own, for writing it */
} Passage;

/* What stands in for a passage. It has new text, and each of the passage's other pieces once,
 * nested as they were. Those may have changed places, but points keep their order. */
typedef struct {
    const Inline *pieces; /* NULL to leave the passage as it is */
    size_t count;
    bool is_partial; /* some of it is still in the source's language */
} Replacement;

typedef struct Format Format;

/* Starts with its first three fields set. */
typedef struct {
    const Format *format;
    Span source;          /* valid UTF-8, perhaps with a byte order mark; it is borrowed */
    const char *language; /* that it will be written in, as an ISO 639 code; may be NULL */

    Passage *passages; /* in the order of the source */
    size_t count;
    size_t capacity;
    Arena arena; /* for pieces, their text and contexts */
    void *state; /* the format's own, in the arena */
} Document;

/* Each has a file or a folder here, and a row in formats.c. */
struct Format {
    const char *name;
    const char *extensions; /* of files, each followed by a space */

    /* Adds the passages, in time and memory linear in the source. A file that is not of the format
     * is ERR_INVALID, with its line. */
    bool (*read)(Document *document, Error *err);

    /* Appends the file, given one replacement for each passage. New text stays text, whatever it
     * holds: it is escaped, and never changes the file's structure. */
    bool (*write)(const Document *document, const Replacement *replacements, Buffer *out,
                  Error *err);

    /* Sets *refuses if `write` will leave the passage as it is, because the replacement, which has
     * pieces, would break the file. NULL for a format that can write any. */
    bool (*check)(const Passage *passage, const Replacement *replacement, bool *refuses,
                  Error *err);
};

/* For `read`. Copies the list of pieces, but not what they point to. */
bool document_add(Document *document, Passage passage, Error *err);

/* For `write`: copies the source, and has `write_passage` write those passages that are replaced.
 */
typedef void PassageWriter(const Passage *passage, const Replacement *replacement, Buffer *out);
bool document_splice(const Document *document, const Replacement *replacements,
                     PassageWriter *write_passage, Buffer *out, Error *err);

void document_free(Document *document);
