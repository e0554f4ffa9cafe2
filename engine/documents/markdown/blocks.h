/* Finds the blocks of a Markdown file that hold text. */
#pragma once

#include "engine/base/error.h"
#include "engine/text/span.h"

typedef enum {
    BLOCK_PARAGRAPH, /* also an underlined heading, a table, or definitions of links */
    BLOCK_HEADING,   /* after # signs */
    BLOCK_HTML,
} BlockKind;

typedef struct {
    BlockKind kind;
    size_t start;
    size_t end;
} TextBlock;

/* Starts as {0}. The caller frees `items` and `text`, even after a failure. */
typedef struct {
    TextBlock *items;
    size_t count;
    size_t capacity;
    char *text; /* the source, with spaces for the signs of quotes between a block's lines */
} TextBlocks;

bool markdown_find_blocks(Span source, TextBlocks *blocks, Error *err);
