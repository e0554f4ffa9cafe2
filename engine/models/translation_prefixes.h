/* The words that ask a model such as T5 to translate. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/json.h"

typedef struct {
    const char *text;   /* "translate English to German: " */
    const char *source; /* "en", as the checkpoint spells it */
    const char *target;
} TranslationPrefix;

typedef struct {
    const TranslationPrefix *items;
    size_t count;
} TranslationPrefixes;

/* Reads each task "translation_XX_to_YY" that has a prefix from config.json's
 * "task_specific_params". The arena holds the result. */
bool translation_prefixes_read(const cJSON *config, Arena *arena, TranslationPrefixes *out,
                               Error *err);
