/* Says whether a text can still come to match a regular expression as a whole, through PCRE2's
 * partial matching. Classes such as \w are Unicode's, as in Python. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/tokenizer/regex.h"

typedef struct {
    pcre2_code *code;
    size_t steps_per_byte; /* more than a match takes, unless it tries a place again */
    Buffer letters;        /* the characters past ASCII that the pattern names */
} WholeRegex;

/* Starts as {0}. */
typedef struct {
    Buffer text;
    size_t valid_size; /* of its whole characters */
    bool is_dead;
    size_t steps; /* that its last match was allowed */
    size_t work;  /* all the steps that were allowed; it is not copied */
    pcre2_match_data *scratch;
    pcre2_match_context *limits;
} RegexPrefix;

/* `out` starts as {0}. Free it even if this fails. */
bool whole_regex_compile(WholeRegex *out, const char *source, Error *err);
void whole_regex_free(WholeRegex *regex);

/* The bytes may end within a character. If memory runs out, `text` has failed. */
bool regex_prefix_read(const WholeRegex *regex, RegexPrefix *prefix, Span bytes);
bool regex_prefix_is_whole(const WholeRegex *regex, RegexPrefix *prefix);

void regex_prefix_copy(RegexPrefix *to, const RegexPrefix *from);
void regex_prefix_free(RegexPrefix *prefix);
