/* The regular expressions of tokenizers, on PCRE2. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/base/error.h"
#include "engine/text/span.h"

/* With `literal`, the source stands for itself. Release the result with pcre2_code_free. */
pcre2_code *pattern_compile(const char *source, bool literal, Error *err);

/* What one thread needs to search. Starts as {0}. */
typedef struct {
    pcre2_match_data *data;
} Matcher;

/* Finds the first match at or after `from` that is not empty. With none, *start and *end are both
 * the text's size. */
bool pattern_find(const pcre2_code *pattern, Matcher *matcher, Span text, size_t from,
                  size_t *start, size_t *end, Error *err);

void matcher_free(Matcher *matcher);
