/* The directives of format strings, such as %s and {name}, as `msgfmt --check-format` sees them. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

/* A bit for each syntax. */
typedef unsigned Syntaxes;

/* What a flag such as "c-format" declares; 0 for any other flag. */
Syntaxes syntaxes_of_flag(Span flag);

/* The size of the printf or brace directive that starts the text, or 0. */
size_t directive_size(Span text);

/* Escapes whatever in `text` would start a directive that the source lacks. False when the text
 * cannot be made to take the source's arguments, in the order that they need. */
bool directives_mend(Syntaxes syntaxes, Span source, Buffer *text);

/* Whether both take the same arguments. A plural form for one number alone, `is_rare`, may take
 * fewer than its source, where its language allows that. */
bool directives_agree(Syntaxes syntaxes, Span source, Span text, bool is_rare);
