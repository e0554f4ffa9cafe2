/* A document's passages as sentences to translate, and their translations as its new text. */
#pragma once

#include "engine/base/string_map.h"
#include "engine/jobs/translate/tries/units.h"

/* One place where a sentence stands, with the white space after it. */
typedef struct {
    const Unit *unit;
    const Inline *inlines; /* where those that its atoms' ids count begin */
    Span space;
    size_t passage;
    size_t line; /* the line breaks before it in its passage */
} Occurrence;

/* Starts with its document's first three fields set. */
typedef struct {
    Document document;
    Occurrence *occurrences;
    size_t count;
    size_t capacity;
} SourceText;

/* Starts as {0}. */
typedef struct {
    StringMap numbers; /* by a sentence's text and marks */
    Unit **units;
    size_t capacity;
} SeenSentences;

/* Reads the document, and gives the translator each sentence that it has not seen. */
bool source_text_read(SourceText *text, Translator *translator, SeenSentences *seen, Error *err);

/* Once the translator is done. The result is in the document's arena. In replacements.c. */
bool source_text_write(SourceText *text, const Terms *terms, TranslationResult *out, Error *err);

void source_text_free(SourceText *text);
void seen_sentences_free(SeenSentences *seen);
