/* Finds the passages in a run, which is all that lies between two tags of blocks. */
#pragma once

#include "engine/documents/document.h"

typedef enum {
    PART_TEXT,
    PART_OPAQUE,
    PART_POINT,
    PART_TAG, /* a start or end tag */
    PART_LINE_BREAK,
    PART_KEPT, /* within an element that stays; no passage goes past it */
} PartKind;

typedef struct {
    PartKind kind;
    bool is_link;
    Span markup;
    size_t text_start; /* in the run's text */
    size_t text_end;
    size_t partner; /* the other tag of a pair; otherwise its own index */
} Part;

typedef struct {
    Part *parts;
    size_t count;
    size_t capacity;
    Buffer text; /* what a reader sees of the parts */
} HtmlRun;

static inline Span run_text(const HtmlRun *run, size_t start, size_t end)
{
    return span_slice((Span){buffer_text(&run->text), run->text.size}, start, end);
}

size_t html_letter_count(Span text);

/* Adds the run's passages to the document, and empties it. */
bool html_add_passages(HtmlRun *run, Document *document, Error *err);
