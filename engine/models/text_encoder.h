/* What a model that only reads texts tells a job about itself. Its kind owns all of this. */
#pragma once

#include "engine/base/json.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef enum {
    ENCODER_EMBEDS,        /* one vector: pooled, and through any dense layers and normalising */
    ENCODER_CLASSIFIES,    /* the logits of a text, or of a pair */
    ENCODER_LABELS_TOKENS, /* the logits of each token */
} EncoderTask;

typedef struct {
    const char *family;
    EncoderTask task;
    const Tokenizer *tokenizer; /* NULL when it takes ids alone */
    size_t vocabulary;
    size_t type_count; /* of type ids; 0 when it ignores them */
    size_t max_tokens;
    size_t width;              /* of a vector, or the number of labels */
    const char *const *labels; /* NULL when it embeds */
    const cJSON *config;       /* config.json, which says how logits become scores */

    /* sentence-transformers' settings. */
    const cJSON *sentence_config; /* config_sentence_transformers.json, or NULL */
    const cJSON *prompts;         /* texts by name, or NULL */
    const char *default_prompt;   /* a name among those, or NULL */
    bool pools_prompt;            /* otherwise a job gives `prompt_tokens` */
    bool lowers_case;             /* of a text, before the tokenizer sees it */
} TextEncoder;

/* The `inputs` of its work, which has no search. */
typedef struct {
    const Token *ids;
    const Token *types;   /* NULL for zeros */
    size_t count;         /* from 1 to `max_tokens` */
    size_t prompt_tokens; /* that the pooling leaves out */
    float *out; /* gets `width` numbers, or as many for each token when it labels tokens */
} EncoderInput;
