/* Regular expressions as ONNX has them from RE2: classes such as \w are ASCII, and the longest
 * match wins. PCRE2's other matcher gives the same, and never backtracks. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/ops/op.h"

/* It lies in the arena. */
const pcre2_code *text_pattern_compile(Bytes source, Arena *arena, Error *err);

/* One thread's memory for matching. It must not move. */
typedef struct {
    pcre2_match_data *match;
    size_t used;
    alignas(max_align_t) char memory[512];
    int states[2048];
} Matcher;

void matcher_init(Matcher *matcher);

/* Finds the first match that starts at or after `from`, in valid UTF-8. Its data is NULL if there
 * is none. `options` are PCRE2's. */
bool matcher_find(Matcher *matcher, const pcre2_code *pattern, Bytes text, size_t from,
                  uint32_t options, Bytes *found, Error *err);
