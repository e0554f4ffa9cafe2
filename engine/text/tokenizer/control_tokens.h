/* Encodes a text that mixes a template's words, which may spell control tokens, with a user's. */
#pragma once

#include "engine/text/tokenizer/tokenizer.h"

typedef struct ControlTokens ControlTokens;

/* They are the tokenizer's special tokens, and its other added ones that the template spells. The
 * result borrows the tokenizer. */
ControlTokens *control_tokens_find(const Tokenizer *tokenizer, Span template_source, Error *err);
void control_tokens_free(ControlTokens *controls);

/* Appends the ids, with no frame. No control token takes in a byte whose `quoted` is 1. */
bool control_tokens_encode(const ControlTokens *controls, Span text, const char *quoted,
                           TokenList *out, Error *err);
