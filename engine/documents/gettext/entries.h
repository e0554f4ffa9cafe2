/* The syntax of a gettext catalogue. */
#pragma once

#include "engine/base/arena.h"
#include "engine/documents/gettext/directives.h"

enum {
    MAX_PLURAL_FORMS = 16
};

/* A keyword and its strings. */
typedef struct {
    Span source; /* from the keyword to the last quotation mark; no data when it is absent */
    Span text;   /* without escapes, so it may not be UTF-8; a NUL follows it */
} PoField;

/* Obsolete entries are comments, and not among these. */
typedef struct PoEntry {
    struct PoEntry *next;
    PoField id;
    PoField plural;
    PoField *forms; /* one msgstr, or each msgstr[N] */
    size_t form_count;
    const char *flags_at; /* after its "#,", or else where such a line belongs */
    bool has_flags;
    bool has_context;
    bool is_fuzzy;
    Syntaxes syntaxes;
} PoEntry;

/* Gives a list in the arena, which is NULL when there are no entries. */
bool po_read_entries(Span source, Arena *arena, PoEntry **out, Error *err);

/* Appends the text as one string, or as one for each of its lines. */
void po_write_strings(Span text, Span line_break, Buffer *out);
