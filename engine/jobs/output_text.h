/* From a hypothesis's tokens to what the user gets: text without its stop string, and details. */
#pragma once

#include "engine/jobs/sequence.h"

/* Starts as {.tokenizer, .constraints, .lead, .follows_text, .filler.texts}. */
typedef struct {
    const Tokenizer *tokenizer; /* NULL to give ids alone */
    const Constraints *constraints;
    const char *lead; /* text that goes first, or NULL */
    bool follows_text;
    UnknownFiller filler;

    TextStream *stream;
    Buffer text; /* that no later token can change */
    AutomatonScan stop;
    TokenDetails details; /* of those read; `text_size` is that of all the text up to there */
    size_t tokens_read;
    size_t tokens_given;
    size_t bytes_given;
} OutputText;

typedef enum {
    OUTPUT_SETTLED, /* more tokens will follow these */
    OUTPUT_DRAFT,   /* all the text so far, but for what may begin a stop string */
    OUTPUT_ALL,
} OutputPart;

/* Appends to `out` what has not been given before. Each call's hypothesis extends the last one's.
 * If it has details, tokens are given together with those and their text. */
bool output_text_extend(OutputText *output, Hypothesis hypothesis, OutputPart how, Sequence *out,
                        Error *err);
void output_text_free(OutputText *output);
