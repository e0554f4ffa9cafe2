/* A sentence and its translation, with what is known of how they match. */
#pragma once

#include "engine/models/cross_attention.h"
#include "engine/text/tokenizer/tokenizer.h"

/* A text, and the tokens that a model read or wrote for it. Those may include special tokens and a
 * prefix that the text lacks, and may differ from it in letter case or by normalisation. */
typedef struct {
    Span text;
    const Token *tokens;
    size_t token_count;
} TokenizedText;

/* Bytes that are known to stand for each other, such as a protected span's stand-in. */
typedef struct {
    size_t source_start;
    size_t source_end;
    size_t target_start;
    size_t target_end;
} Anchor;

typedef struct {
    TokenizedText source;
    TokenizedText target;
    const Tokenizer *tokenizer; /* may be NULL when there is no attention */
    CrossAttention attention;   /* for those tokens; or {0}, which gives a rougher answer */
    const Anchor *anchors;      /* in any order; they do not overlap, and hold no marks */
    size_t anchor_count;
} SentencePair;
