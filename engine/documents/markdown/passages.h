/* Cuts the text of one block or cell into passages. */
#pragma once

#include "engine/documents/document.h"
#include "engine/documents/markdown/blocks.h"
#include "engine/documents/markdown/marks.h"

/* Where a passage is, which is its context. */
typedef struct {
    const Labels *labels;
    Span source;
    BlockKind block;
    bool is_cell;
    bool starts_line;        /* so that its first signs could start a block */
    bool follows_definition; /* which could take it for a title */
    bool follows_tag;
    char next_sign; /* the first of a break that touches its end, or NUL */
    bool is_whole;  /* nothing else in its block could pair with a sign in it */
} MarkdownPlace;

/* Starts with its first two fields set. */
typedef struct {
    Document *document;
    const char *text; /* as in TextBlocks */

    Span kept_name; /* of an open element whose text stays; it may go across blocks */
    size_t kept_depth;

    Marks marks;
    size_t *open; /* the marks that await their partners */
    size_t open_count;
    size_t open_capacity;
    Inline *pieces;
    size_t piece_count;
    size_t piece_capacity;
    Buffer scratch;
} PassageCutter;

/* `place` is that of all the text between the offsets. */
bool markdown_add_passages(PassageCutter *cutter, size_t start, size_t end, MarkdownPlace place,
                           Error *err);

void passage_cutter_free(PassageCutter *cutter);
