/* What a search wrote, as its user gets it. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/search/search.h"

/* One of the likeliest tokens at a step. */
typedef struct {
    Token id;
    float log_probability;
    Span text; /* the whole characters that it would have added; several may have the same */
    bool is_special;
} TopToken;

typedef struct {
    float log_probability;
    uint32_t text_size; /* its share of the text, which follows that of the token before */
    bool is_special;
    /* Up to "top_logprobs", best first. Banned tokens are left out, the chosen one may not be among
     * them, and a token of "target_prefix" has none. */
    TopToken *top;
    size_t top_count;
} TokenDetail;

/* Under "details", one for each token; otherwise none. */
typedef struct {
    TokenDetail *items;
    size_t count;
    size_t capacity;
} TokenDetails;

typedef struct {
    TokenList tokens;
    Buffer text; /* empty when the model has no tokenizer */
    TokenDetails details;
    float score;
    FinishReason finish_reason;
} Sequence;

/* Copies the items, with their top tokens. */
bool token_details_append(TokenDetails *list, const TokenDetail *items, size_t count, Error *err);
void token_details_free(TokenDetails *list);

/* Copies the tokens, text and details of `more`. */
bool sequence_append(Sequence *sequence, const Sequence *more, Error *err);

/* The memory that it holds. */
size_t sequence_bytes(const Sequence *sequence);

void sequence_free(Sequence *sequence);

/* Frees their array too. Accepts NULL. */
void sequences_free(Sequence *sequences, size_t count);
