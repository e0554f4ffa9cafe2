/* Text as it is written in HTML, and as it is read. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

/* What is written among text and is none: a template's code, or an entity of the page's own. */
typedef struct {
    Span markup;       /* empty, at the text's end, if there is none */
    bool is_statement; /* such as {% if %}, where {{ name }} stands for a word */
} HtmlCode;

/* Appends text as a reader sees it, with references decoded and white space collapsed, up to the
 * first code. */
HtmlCode html_decode(Span text, Buffer *out);

void html_escape(Span text, bool ascii_only, Buffer *out);
