/* Which bytes of new text Markdown would take for markup. `line` is a whole passage, not yet
 * escaped, so that each byte's neighbours are known. */
#pragma once

#include "engine/documents/markdown/passages.h"

/* The offset of the byte whose escape keeps the line that starts at `at` from starting a block;
 * SIZE_MAX if it starts none. */
size_t markdown_block_sign(Span line, size_t at, const MarkdownPlace *place);

/* Whether the byte must be escaped whatever else the line has. */
bool markdown_is_markup(Span line, size_t at, const MarkdownPlace *place);

/* Whether it could be part of inline markup, given the right partner. */
bool markdown_may_be_markup(Span line, size_t at);
