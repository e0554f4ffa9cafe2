/* Reads a template's source: the text between tags, and the words, signs and literals in them.
 *
 * A scanner keeps its first error, and then stands at the end of the source. */
#pragma once

#include "engine/text/jinja/syntax.h"

typedef struct {
    Span source; /* whose lines end in \n */
    size_t at;
    size_t line;
    size_t counted; /* the offset that `line` is of */
    size_t depth;
    Arena *arena;
    Syntax spare; /* stands in for nodes after a failure */
    bool failed;
    Error *err;
} Scanner;

void scanner_fail(Scanner *s, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fails, quoting what stands there instead. */
void scanner_expected(Scanner *s, const char *what);

/* Goes a level deeper. If it succeeds, lower `depth` afterwards. */
bool scanner_enter(Scanner *s);

/* Never NULL. */
Syntax *scanner_node(Scanner *s, SyntaxKind kind, Syntax *first, Syntax *second);
Syntax *scanner_constant(Scanner *s, Item value);

/* Takes the text up to the next tag, and that tag's opening, whose second character it gives: '{',
 * '%' or '#'. At the end of the source it gives NUL. */
char scan_text(Scanner *s, Span *text);

/* Takes "}}" or "%}", or a comment up to its "#}", with any white space that those trim. */
void scan_closing(Scanner *s, const char *closing);
void scan_comment(Scanner *s);

/* Whether a sign or a whole word comes next. The second takes it, and the third must. */
bool scanner_sees(Scanner *s, const char *token);
bool scanner_takes(Scanner *s, const char *token);
void scanner_needs(Scanner *s, const char *token);

/* The next character after white space, or NUL where the tag closes. */
char scanner_peek(Scanner *s);

/* Each gives a constant of what must come next; a name is a string. */
Syntax *scan_name(Scanner *s);
Syntax *scan_number(Scanner *s);
Syntax *scan_string(Scanner *s);

/* In parse_expression.c. */

Syntax *parse_expression(Scanner *s);

/* An expression that stops before an `if`. */
Syntax *parse_or(Scanner *s);

/* One element, or with commas a list of them. */
Syntax *parse_tuple(Scanner *s, Syntax *parse_element(Scanner *s));

/* Elements with commas between them, and perhaps after them, up to and with `closing`. */
Syntax *parse_chain(Scanner *s, Syntax *parse_element(Scanner *s), const char *closing);

/* Applies any filters and tests that follow. */
Syntax *parse_filters(Scanner *s, Syntax *subject);
