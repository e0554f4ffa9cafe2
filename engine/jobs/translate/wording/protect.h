/* Finds what no model may translate: placeholders, addresses, code, and the glossary's terms. */
#pragma once

#include "engine/jobs/translate/wording/terms.h"
#include "engine/jobs/translate/wording/wording.h"
#include "engine/text/tokenizer/regex.h"

/* Starts as {0}. One thread uses it at a time. */
typedef struct {
    Terms terms;
    pcre2_match_data *match;
} Protector;

/* Adds a text's atoms to a wording. */
bool protect_text(Protector *protector, Span text, Buffer *atoms, Error *err);

/* ATOM_ARGUMENT for a placeholder that is filled by its position, and otherwise ATOM_KEPT. */
AtomKind protected_kind(Span text);

/* Whether a program would take any of the text for a placeholder. */
bool protector_finds_placeholder(Protector *protector, Span text, bool *out, Error *err);

void protector_free(Protector *protector);
