/* A sentence as the words and signs that are aligned, and the places at which it can be cut. */
#pragma once

#include "engine/base/arena.h"
#include "engine/jobs/translate/alignment/sentence_pair.h"

typedef enum {
    GLYPH_SPACE,
    GLYPH_SIGN,
    GLYPH_LETTER,   /* or a digit, or a whole anchor */
    GLYPH_UNSPACED, /* a letter of a script without spaces, which is a word by itself */
} GlyphKind;

/* What a reader takes for one character. Cut i is the place before glyph i. */
typedef struct {
    size_t at;
    GlyphKind kind;
    bool continues_word;
} Glyph;

/* A run of letters, or any other glyph but a space. */
typedef struct {
    Span text;
    size_t first_glyph;
    bool is_sign;
    const Anchor *anchor; /* that it is, or NULL */
} Word;

typedef struct {
    Span text;
    Glyph *glyphs; /* a space follows them, at the text's end */
    size_t glyph_count;
    Word *words;
    size_t word_count;
} Words;

typedef enum {
    SIDE_SOURCE,
    SIDE_TARGET
} Side;

bool words_split(const SentencePair *pair, Side side, Arena *arena, Words *out, Error *err);

/* The first cut at or after a byte. */
size_t words_cut_at(const Words *words, size_t at);

static inline bool glyph_is_letter(Glyph glyph)
{
    return glyph.kind >= GLYPH_LETTER;
}

/* Of the glyph before a cut; the text's start counts as a space. */
static inline GlyphKind kind_before(const Words *words, size_t cut)
{
    return cut > 0 ? words->glyphs[cut - 1].kind : GLYPH_SPACE;
}

typedef struct {
    size_t first;
    size_t end;
} WordRange;

/* The words that have bytes in [start, end). */
WordRange words_within(const Words *words, size_t start, size_t end);

/* For each token, the words that it spells a part of: none for a prefix or a special token. */
WordRange *words_of_tokens(const Words *words, const TokenizedText *tokenized,
                           const Tokenizer *tokenizer, Arena *arena, Error *err);
