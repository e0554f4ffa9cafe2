/* Tokens that are found in the text whole, before the model sees it. */
#pragma once

#include "engine/text/match/trie.h"
#include "engine/text/tokenizer/encoding_chain.h"
#include "engine/text/tokenizer/vocab.h"

typedef struct {
    const char *content;
    Token id;
    bool special;     /* decoding leaves it out */
    bool normalized;  /* it is sought in the normalized text */
    bool single_word; /* not inside a word */
    bool lstrip;      /* it takes the white space before it */
    bool rstrip;
    Span text; /* the content, normalized by its step if it is sought so */
} AddedToken;

/* Starts as {0}. */
typedef struct {
    AddedToken *tokens;
    size_t count;
    size_t capacity;
    StringMap indices;
    Token next_id; /* above every id here */
    Arena arena;
} AddedTokens;

/* Reads a string, or an object with "content", over the values that *token has. */
bool added_token_read(const cJSON *json, AddedToken *token, Error *err);

/* Adds a copy of the token, or replaces the one with its content. With NO_TOKEN for an id, it gets
 * the one it has here or in `vocab`, or else the next after both. */
bool added_tokens_put(AddedTokens *added, AddedToken token, const Vocab *vocab, Error *err);

/* NULL when there is none. */
AddedToken *added_tokens_find(const AddedTokens *added, const char *content);

/* Adds the step that finds the tokens whose `normalized` is as given. For normalized ones, the
 * chain so far must be the step for the others and then the normalizers. Put no tokens after this.
 * If the step is a chain's first and is given `content`, that marks with 1 the bytes of the input
 * which no token may take in, and it may give control tokens elsewhere. */
bool added_tokens_add_step(AddedTokens *added, bool normalized, Chain *chain, Error *err);

void added_tokens_free(AddedTokens *added);
