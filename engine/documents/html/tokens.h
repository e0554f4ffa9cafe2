/* Cuts HTML into text, tags and comments where the HTML standard does, in one pass. This is not
 * left to gumbo, whose tree builder aborts on some markup and takes quadratic time on other. */
#pragma once

#include "engine/text/span.h"

typedef enum {
    HTML_END_OF_FILE,
    HTML_TEXT,
    HTML_START_TAG,
    HTML_END_TAG,
    HTML_COMMENT,
    HTML_OTHER, /* a script's code, a doctype, CDATA, an instruction, a tag that never ends */
} HtmlTokenKind;

typedef enum {
    TRANSLATE_INHERIT,
    TRANSLATE_YES,
    TRANSLATE_NO
} Translate;

typedef struct {
    HtmlTokenKind kind;
    Span markup;
    Span name; /* the rest is for tags */
    bool is_self_closed;
    Translate translate; /* as its attributes say */
} HtmlToken;

/* Starts with its first two fields set. */
typedef struct {
    Span source;
    size_t at;
    bool is_foreign; /* the caller sets this within svg and math */
    bool is_xml;
    bool has_other_charset; /* the page declares one that is not UTF-8 */
    Span raw_element;       /* the name of the one just opened, if it holds no tags */
} HtmlScanner;

HtmlToken html_next_token(HtmlScanner *scanner);

static inline bool html_is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f';
}

/* Both ignore letter case. `list` has spaces between its words. */
bool html_same_name(Span a, Span b);
bool html_is_listed(Span name, Span list);
