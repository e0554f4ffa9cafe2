/* One msgid as passages, and its translation from their replacements. */
#pragma once

#include "engine/documents/document.h"
#include "engine/documents/gettext/entries.h"

typedef struct {
    Span text;
    size_t first; /* of the document's passages */
    size_t count;
    bool has_synopsis; /* which is the same in every language */
} Message;

/* Its passages are empty ranges at its keyword. `among_labels` is for accelerator_find. */
bool message_read(Document *document, const PoField *field, Syntaxes syntaxes, bool among_labels,
                  Message *out, Error *err);

/* The format's `check`. */
bool message_check(const Passage *passage, const Replacement *replacement, bool *refuses,
                   Error *err);

/* Appends its translation, and gives the number of passages that have new text. One whose new text
 * would fail the format's check stays as it is. That, or a partial one, sets *is_partial. A
 * message that is only a synopsis is its own translation, and gives 1. */
size_t message_write(const Document *document, const Message *message,
                     const Replacement *replacements, Buffer *out, bool *is_partial);
