/* What a model tells a search about itself. Its kind owns all that this points to. */
#pragma once

#include "engine/models/translation_prefixes.h"
#include "engine/search/options.h"
#include "engine/text/chat/chat_format.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef struct {
    const char *family;
    const char *example_input; /* text that suits the model */
    bool has_encoder;          /* otherwise the output continues the input */
    bool scores_are_final;     /* it gives log-probabilities, and not logits */
    size_t input_vocabulary;
    size_t vocabulary;
    size_t max_input_tokens;
    size_t max_positions;              /* of the decoder */
    const Tokenizer *tokenizer;        /* NULL when it takes ids alone */
    const Tokenizer *output_tokenizer; /* may be the same */
    bool rewrites_text;                /* it is known to translate or summarise, or both */
    bool always_translates;            /* as Marian, M2M100 and NLLB do, with no prefix */
    TranslationPrefixes translation_prefixes;
    const char *summary_prefix; /* or NULL */
    const ChatFormat *chat;     /* or NULL */

    /* Gives the model's own options, given `context`. Free them even if it fails. */
    bool (*read_options)(const void *context, GenerationOptions *out, Error *err);
    const void *context;
} Generator;
