/* What a catalogue's header says, and what it must say once the catalogue has new text. */
#pragma once

#include "engine/documents/document.h"
#include "engine/documents/gettext/entries.h"
#include "engine/documents/gettext/plurals.h"

typedef struct {
    const PoEntry *entry; /* NULL when there is none */
    Span new_text;        /* empty when the old will do */
    Plurals plurals;      /* set if any entry has a plural */
} PoHeader;

/* Fills in a template's charset, language and plural forms. Refuses a catalogue that is in another
 * charset, or for another language. */
bool po_read_header(Document *document, const PoEntry *entries, PoHeader *out, Error *err);
