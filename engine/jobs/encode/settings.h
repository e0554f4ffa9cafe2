/* The parameters of a job that embeds, ranks or labels texts. */
#pragma once

#include "engine/base/arena.h"
#include "engine/models/text_encoder.h"

typedef enum {
    SCORES_SOFTMAX,
    SCORES_SIGMOID,
    SCORES_LOGITS,
} ScoreFunction;

/* transformers' aggregation strategies. The last three give all the tokens of a word one label. */
typedef enum {
    GROUP_NONE,
    GROUP_SIMPLE,
    GROUP_FIRST,
    GROUP_AVERAGE,
    GROUP_MAX,
} Grouping;

typedef struct {
    bool truncates;
    bool keeps_end; /* of a text that is cut */
    const char *prompt;

    size_t dimensions;
    bool normalizes;

    ScoreFunction function;
    size_t top_k;   /* from 1 to the number of labels */
    bool has_top_k; /* otherwise it is 1 */

    Grouping grouping;
    const char **ignored_labels; /* ends with NULL */
    size_t stride;               /* the tokens that neighbouring windows share */
    bool has_stride;
} EncodeSettings;

/* `parameters` override `defaults`, and either may be NULL. Texts are copied to the arena. */
bool encode_settings_read(const TextEncoder *encoder, const cJSON *defaults,
                          const cJSON *parameters, Arena *arena, EncodeSettings *out, Error *err);

/* What the model does, as Hugging Face names it: "feature-extraction" and so on. */
const char *encoder_task_name(const TextEncoder *encoder);

/* Whether it gives one score for a pair of texts. */
bool encoder_ranks(const TextEncoder *encoder);
