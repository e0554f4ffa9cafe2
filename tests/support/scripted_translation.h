/* A document's passages, and what replaces them, written as lines of text. In a line, `|` is the
 * passage's next point, `[` and `]` its next pair's ends, and `@` its next opaque piece. */
#pragma once

#include "engine/base/random.h"
#include "engine/documents/document.h"

/* The document's passages must be these lines. */
void assert_passages(const Format *format, const char *source, const char *lines);

/* Appends the document with a line for each passage. An empty line leaves its passage as it is, and
 * one that starts with `~` is partial. */
bool translate_by_script(const Format *format, const char *language, const char *source,
                         const char *lines, Buffer *out, Error *err);

void assert_translation(const Format *format, const char *source, const char *lines,
                        const char *expected);

/* Appends the document with each passage's words in a random order among its other pieces, and with
 * some of `extras`, which ends with NULL, added. */
void scramble_document(const Format *format, const char *source, const char *const *extras,
                       Random *random, Buffer *out);
