/* The part of Jinja that chat templates use, set up as transformers sets it up. A template is
 * read-only once parsed, so threads share it. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/json.h"
#include "engine/text/span.h"

typedef struct Syntax Jinja;

/* The template lives in the arena. An unknown tag is refused here, by name; an unknown filter,
 * test, method or function only by a rendering that comes to it. */
const Jinja *jinja_parse(Span source, Arena *arena, Error *err);

typedef struct {
    Span text;
    const char *quoted; /* for each byte, 1 if it came from a variable's string, and otherwise 0 */
} JinjaOutput;

enum {
    JINJA_ALLOWANCE = 64 << 20 /* a fraction of a second, and as many bytes */
};

/* `variables` is an object. Its raw items are strings too, but count as the template's own words.
 * Time and memory are bounded by `allowance`, and a multiple of the variables' size. The output
 * lives in the arena. A template that calls raise_exception gives ERR_INVALID. */
bool jinja_render(const Jinja *jinja, const cJSON *variables, size_t allowance, Arena *arena,
                  JinjaOutput *out, Error *err);
