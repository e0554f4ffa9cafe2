/* Short text with tags in the manner of HTML's, as subtitles and programs' messages have. */
#pragma once

#include "engine/documents/document.h"

typedef struct {
    /* The size of the markup that starts the text, or 0. Points that are an opening and a closing
     * tag become a pair. */
    size_t (*markup_size)(Span text, InlineKind *kind);
    bool has_entities;
} TagSyntax;

typedef struct {
    Inline *pieces;
    size_t count; /* 0 when there are no letters */
    Span core;    /* the source less the space and tags that lie around all of its words */
} TaggedText;

enum {
    DEEPEST_TAGS = 8 /* pairs nest no further */
};

/* The pieces of the core, in the arena. Each run of spaces and line breaks becomes one space. */
bool tagged_text_read(Span source, const TagSyntax *syntax, Arena *arena, TaggedText *out,
                      Error *err);

/* The size of the `<name ...>` or `</name>` that starts the text, or 0. */
size_t tag_size(Span text);

Span tag_name(Span tag);

/* The size of the `&name;` or `&#1;` that starts the text, or 0. */
size_t entity_size(Span text);

/* The entity that must stand for a character, or NULL. */
const char *entity_for(char character);

/* In a terminal's columns. */
size_t text_width(Span text);
