/* What each element means for a sentence, and which elements are open at a place in a page. */
#pragma once

#include "engine/base/error.h"
#include "engine/documents/html/tokens.h"

enum {
    IS_BLOCK = 1 << 0,      /* no passage goes past its tags */
    IS_VOID = 1 << 1,       /* has no end tag */
    IS_CODE = 1 << 2,       /* its text stays, unless it says translate="yes" */
    IS_SEALED = 1 << 3,     /* all within it stays */
    IS_FOREIGN = 1 << 4,    /* svg and math */
    IS_PICTURE = 1 << 5,    /* is seen, though it has no text */
    IS_ANNOTATION = 1 << 6, /* is no word of its sentence */
    IS_LINK = 1 << 7,
    IS_LINE_BREAK = 1 << 8,
    IS_SUPERSCRIPT = 1 << 9,
    IS_SUBSCRIPT = 1 << 10,
};

typedef struct {
    const char *names;
    unsigned traits;
    unsigned family;
    unsigned ends; /* the families whose end tags its start tag implies */
} HtmlElement;

/* An unknown one goes around words, as in a browser. */
const HtmlElement *html_element(Span name);

typedef struct {
    const HtmlElement *element;
    HtmlToken tag;
    size_t mark;    /* the caller's */
    unsigned state; /* IS_CODE if text within it stays, and any IS_SEALED or IS_FOREIGN around */
    bool is_misnested;
} OpenElement;

/* Browsers nest no deeper. The limit also bounds the time that one tag takes. */
enum {
    HTML_MAX_DEPTH = 512
};

/* Starts as {0}. Release `open` with mem_free(). */
typedef struct {
    OpenElement *open;
    size_t depth;
    size_t capacity;
} HtmlNesting;

/* That of the innermost element. */
unsigned html_state(const HtmlNesting *nesting);

/* Ends the elements that a start tag ends, and opens its own, if that has content. */
bool html_open(HtmlNesting *nesting, OpenElement opened, Error *err);

/* Gives whether an end tag and its start tag make a pair that overlaps no other. */
bool html_close(HtmlNesting *nesting, Span name, OpenElement *closed);
