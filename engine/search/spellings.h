/* Texts that the search is to write, as tokens. */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/span.h"
#include "engine/text/tokenizer.h"

typedef struct {
    const Token *tokens;
    size_t count;
    size_t phrase;  /* in a glossary: which one it spells */
    bool needs_gap; /* in a glossary: it would join a word that came just before it */
} Spelling;

/* A sorted run, which serves as a tree: those that start alike are neighbours, shortest first. */
typedef struct {
    const Spelling *begin;
    const Spelling *end;
} Spellings;

Spellings spellings_sort(Spelling *items, size_t count);

/* Of spellings that share `depth` tokens, those that go on with `token`. */
Spellings spellings_after(Spellings spellings, size_t depth, Token token);

/* Starts as {.tokenizer, .vocabulary, .arena}. Results go in the arena. */
typedef struct {
    const Tokenizer *tokenizer;
    size_t vocabulary;
    Arena *arena;
    bool follows_text; /* as text_stream_restart takes it */
    TextStream *stream;
    TokenList tokens;
    Buffer text;
} Speller;

/* The text under UTF8PROC_COMPOSE or UTF8PROC_DECOMPOSE. It is not copied if that changes nothing.
 */
bool speller_normalize(Speller *speller, Span text, int form, Span *out, Error *err);

bool speller_encode(Speller *speller, Span text, Spelling *out, Error *err);
bool speller_decode(Speller *speller, const Token *tokens, size_t count, Span *out, Error *err);

/* Spells a text in the composed form, which is the one that models write, and gives what that
 * decodes to, which may differ from it only in white space. The error for one that the model cannot
 * write names `parameter`. */
bool speller_spell(Speller *speller, const char *parameter, Span text, Spelling *out, Span *written,
                   Error *err);

void speller_free(Speller *speller);
