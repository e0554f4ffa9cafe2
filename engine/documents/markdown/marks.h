/* Finds the inline markup in one block's text. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/buffer.h"
#include "engine/text/span.h"

typedef enum {
    MARK_OPAQUE,
    MARK_OPEN, /* of emphasis or a link; these pairs nest */
    MARK_CLOSE,
    MARK_TAG,
    MARK_POINT,
    MARK_BREAK, /* no sentence goes across it, unless a pair does */
} MarkKind;

typedef struct {
    MarkKind kind;
    size_t start;
    size_t end;
} Mark;

/* In the order of their starts. An image's is followed by those inside it. Starts as {0}. */
typedef struct {
    Mark *items;
    size_t count;
    size_t capacity;
} Marks;

/* The labels that a file defines links for, folded and sorted. */
typedef struct {
    Span *items;
    size_t count;
} Labels;

/* Folds and sorts labels that are as the file has them, without their brackets. */
bool markdown_index_labels(Labels *labels, Arena *arena, Error *err);

/* These replace what `marks` held. */
bool markdown_find_marks(Span text, const Labels *labels, Marks *marks, Error *err);
bool markdown_find_html_marks(Span text, Marks *marks, Error *err);
