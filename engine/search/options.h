/* Generation parameters, with the names and meanings of transformers' GenerationConfig. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/json.h"
#include "engine/text/tokens.h"

#define UNSET SIZE_MAX

enum {
    MAX_BEAMS = 256,
    MAX_TOP_LOGPROBS = 20,
    MAX_PREFIX_BYTES = 4096,
    MAX_TEXT_BYTES = 64 << 10,     /* of a constraint's string */
    MAX_TEXT_LIST_BYTES = 4 << 20, /* of all those in a list */
};

typedef enum {
    EARLY_STOPPING_HEURISTIC, /* false */
    EARLY_STOPPING_WHEN_FULL, /* true */
    EARLY_STOPPING_NEVER,     /* "never" */
} EarlyStopping;

typedef enum {
    SPLIT_DEFAULT, /* the job decides */
    SPLIT_NONE,
    SPLIT_SENTENCES,
    SPLIT_CHUNKS,
} Split;

/* One string, or a list's, borrowed from the JSON. */
typedef struct {
    const cJSON *first;
    size_t count;
} TextList;

typedef struct {
    Token token;
    float bias;
} TokenBias;

typedef struct {
    TokenBias *items;
    size_t count;
} TokenBiases;

typedef struct {
    size_t num_beams;
    size_t num_return_sequences;
    double length_penalty;
    EarlyStopping early_stopping;

    size_t max_new_tokens; /* these four may be UNSET */
    size_t max_length;
    size_t min_new_tokens;
    size_t min_length;

    Token decoder_start_token_id; /* these three may be NO_TOKEN */
    Token bos_token_id;
    Token forced_bos_token_id;
    TokenList eos_token_id;
    TokenList forced_eos_token_id;
    TokenList suppress_tokens;
    TokenList begin_suppress_tokens;
    TokenList bad_words_ids; /* each word is followed by NO_TOKEN */

    double repetition_penalty;
    size_t no_repeat_ngram_size;
    size_t encoder_no_repeat_ngram_size;
    bool renormalize_logits;

    bool do_sample;
    double temperature;
    size_t top_k;
    double top_p;
    double min_p;

    /* Ours alone. The strings are borrowed from the JSON, and may be NULL. */
    uint64_t seed;
    bool has_seed; /* otherwise `seed` is drawn */
    TokenBiases logit_bias;
    double presence_penalty;
    double frequency_penalty;
    bool ignore_eos;
    size_t top_logprobs;
    bool truncate;
    bool draft;
    bool details;
    Split split;
    const char *prefix;
    const char *source_lang;
    const char *target_lang;
    const char *target_prefix;
    TextList stop;
    TextList bad_words;
    TextList force_words;
    TextList choices;
    const char *regex;
    const cJSON *json_schema; /* a schema, or a string that holds one */
} GenerationOptions;

/* transformers' defaults. */
GenerationOptions options_default(void);
void options_free(GenerationOptions *options);

/* Overrides options with a request's object, which may be NULL. Refuses unknown names. */
bool options_read(GenerationOptions *options, const cJSON *object, size_t vocabulary, Error *err);

/* The same for a checkpoint's file, where other keys are normal. A setting that would change
 * results and that beamd lacks is still refused. */
bool options_read_checkpoint(GenerationOptions *options, const cJSON *object, size_t vocabulary,
                             Error *err);

/* A parameter's item in a request's object, under any of its names; NULL if it is not set. */
const cJSON *options_find_given(const cJSON *object, const char *name);

/* What a parameter takes, for those who have only its value's spelling. */
typedef enum {
    PARAMETER_OTHER,
    PARAMETER_FLAG,
    PARAMETER_TEXT,
    PARAMETER_TEXTS,
} ParameterKind;

ParameterKind options_kind(const char *name);

/* The name of each parameter that has an effect, by number; NULL past the last. */
const char *options_name(size_t index);

/* Refuses values that cannot go together. */
bool options_check(const GenerationOptions *options, Error *err);

/* The name of a constraint that is set and is about the output as a whole, or NULL. */
const char *options_whole_output_constraint(const GenerationOptions *options);

/* The same, or "num_return_sequences" if that is above 1: what keeps a text from being split. */
const char *options_about_whole_output(const GenerationOptions *options);

static inline bool options_ask_to_split(const GenerationOptions *options)
{
    return options->split == SPLIT_SENTENCES || options->split == SPLIT_CHUNKS;
}

/* Whether the model's logits are changed before they become probabilities. */
static inline bool options_shift_logits(const GenerationOptions *options)
{
    return options->logit_bias.count > 0 || options->presence_penalty != 0 ||
           options->frequency_penalty != 0;
}

/* The token that an encoder's decoder is first given, or NO_TOKEN. */
Token options_decoder_start(const GenerationOptions *options);

/* Whether 'forced_bos_token_id' applies after a prompt of this length. */
static inline bool options_forces_first(const GenerationOptions *options, size_t prompt)
{
    return prompt == 1 && options->forced_bos_token_id != NO_TOKEN;
}

/* The most hypotheses that are live at once. */
size_t options_width(const GenerationOptions *options);
