/* A request's glossary: source terms to find in any letter case, and what each becomes. */
#pragma once

#include "engine/base/json.h"
#include "engine/text/match/trie.h"

/* Starts as {0}, which has none. */
typedef struct {
    Trie sources;   /* in lower case, with single spaces; gives their numbers */
    Trie spellings; /* the same as they were given, to tell "Save" from "save" */
    Span *targets;  /* by number */
} Terms;

/* Reads an object of source and target terms, or NULL, and borrows nothing from it. */
bool terms_read(Terms *terms, const cJSON *object, Arena *arena, Error *err);

/* The size of the longest term that is whole words of the text from `at`, or 0. */
size_t terms_match(const Terms *terms, Span text, size_t at, uint32_t *number);

/* Whether a place in a text lies between two characters of one word. */
bool is_inside_word(Span text, size_t at);
