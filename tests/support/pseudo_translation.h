/* Stands in for a model, so that a format can be tested by itself. */
#pragma once

#include "engine/base/random.h"
#include "engine/documents/document.h"

/* Appends what is to stand in for one piece of text. */
typedef void TextChange(Span text, Random *random, Buffer *out);

void keep_text(Span text, Random *random, Buffer *out);
void capitalise_text(Span text, Random *random, Buffer *out); /* ASCII letters alone */

/* Words mixed with whatever means something in any format. */
void hostile_text(Span text, Random *random, Buffer *out);

/* Reads a document, changes each piece of its text, and appends it written. Fails only as the
 * format does. */
bool pseudo_translate(const Format *format, Span source, TextChange *change, uint64_t seed,
                      Buffer *out, Error *err);
