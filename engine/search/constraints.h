/* What a request asks of its output's text, made ready once for all of its searches. */
#pragma once

#include "engine/search/options.h"
#include "engine/text/finder.h"
#include "engine/text/tokenizer.h"

/* Starts as {0}, which asks nothing. */
typedef struct {
    Arena arena;
    const Tokenizer *tokenizer;
    const Finder *stops; /* or NULL */
} Constraints;

/* `tokenizer` is the output's, or NULL. The result borrows nothing from the options. Free it even
 * if this fails. */
bool constraints_read(Constraints *constraints, const GenerationOptions *options,
                      const Tokenizer *tokenizer, Error *err);
void constraints_free(Constraints *constraints);
