/* The regular expressions of tokenizers, on PCRE2. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/base/error.h"
#include "engine/text/span.h"

/* With `literal`, the source stands for itself. Release the result with pcre2_code_free. */
pcre2_code *pattern_compile(const char *source, bool literal, Error *err);

/* Finds the first match at or after `from` that is not empty. With none, *start and *end are both
 * the text's size. *scratch starts as NULL; release it with pcre2_match_data_free. */
bool pattern_find(const pcre2_code *pattern, pcre2_match_data **scratch, Span text, size_t from,
                  size_t *start, size_t *end, Error *err);
