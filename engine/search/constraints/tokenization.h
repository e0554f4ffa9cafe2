/* Texts that the search is to write, as tokens. */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/span.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef struct {
    const Token *tokens;
    size_t count;
    size_t phrase;  /* in a glossary: which one it spells */
    bool needs_gap; /* in a glossary: it would join a word that came just before it */
} Tokenization;

/* A sorted run, which serves as a tree: those that start alike are neighbours, shortest first. */
typedef struct {
    const Tokenization *begin;
    const Tokenization *end;
} TokenTrie;

TokenTrie token_trie_build(Tokenization *items, size_t count);

/* Of those that share `depth` tokens, the ones that go on with `token`. */
TokenTrie token_trie_child(TokenTrie trie, size_t depth, Token token);

/* Starts as {.tokenizer, .vocabulary, .arena}. Results go in the arena. */
typedef struct {
    const Tokenizer *tokenizer;
    size_t vocabulary;
    Arena *arena;
    bool follows_text; /* as text_stream_restart takes it */
    TextStream *stream;
    TokenList tokens;
    Buffer text;
} TargetEncoder;

/* The text under UTF8PROC_COMPOSE or UTF8PROC_DECOMPOSE. It is not copied if that changes nothing.
 */
bool target_normalize(TargetEncoder *encoder, Span text, int form, Span *out, Error *err);

bool target_encode(TargetEncoder *encoder, Span text, Tokenization *out, Error *err);
bool target_decode(TargetEncoder *encoder, const Token *tokens, size_t count, Span *out,
                   Error *err);

/* Spells a text in the composed form, which is the one that models write, and gives what that
 * decodes to, which may differ from it only in white space. The error for one that the model cannot
 * write names `parameter`. */
bool target_tokenize(TargetEncoder *encoder, const char *parameter, Span text, Tokenization *out,
                     Span *written, Error *err);

void target_encoder_free(TargetEncoder *encoder);
