/* Divides a program's message into what is read as a whole. The rest is its layout: white space at
 * its ends, breaks that do not just wrap, tabs, columns, and the options in a page of help. */
#pragma once

#include "engine/text/span.h"

typedef struct {
    Span text;
    size_t column; /* where it starts */
    Span wrap;     /* the line break and indent inside it; empty if it has one line */
    size_t width;  /* of its widest line */
} Phrase;

/* Finds the first phrase at or after *at, which starts as 0, and moves *at past it. */
bool phrase_next(Span message, bool is_markup, size_t *at, Phrase *out);

/* Whether it shows how to type a command, as "git branch [<options>] <name>" does. */
bool phrase_is_synopsis(Span text);
