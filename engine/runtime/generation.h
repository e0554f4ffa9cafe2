/* Jobs that generate text: inputs and parameters in, events and sequences out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/buffer.h"
#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"
#include "engine/search/search.h"

/* UTF-8 text or, when `text` is NULL, ids that are used as they are. */
typedef struct {
    const char *text;
    size_t text_size;
    const int64_t *ids;
    size_t id_count;
} GenerationInput;

typedef struct {
    const GenerationInput *inputs;
    size_t input_count;
    /* Objects of parameters, each NULL or overriding the one before, over the checkpoint's own. */
    const cJSON *defaults;
    const cJSON *parameters;
    bool stream; /* produce events */
    /* NULL, or a job of the same model, defaults and parameters. What it made of them is shared, so
     * long lists are not read again. It may be released at any time after this request is read. */
    Job *pattern;
} GenerationRequest;

/* One of the likeliest tokens at a step. */
typedef struct {
    Token id;
    float log_probability;
    Span text; /* the whole characters that it would have added; several may have the same */
    bool is_special;
} TopToken;

typedef struct {
    float log_probability;
    uint32_t text_size; /* its share of the text, which follows that of the token before */
    bool is_special;
    /* Up to "top_logprobs", best first. Banned tokens are left out, the chosen one may not be among
     * them, and a token of "target_prefix" has none. */
    TopToken *top;
    size_t top_count;
} TokenDetail;

/* Under "details", one for each token; otherwise none. */
typedef struct {
    TokenDetail *items;
    size_t count;
    size_t capacity;
} TokenDetails;

typedef struct {
    TokenList tokens;
    Buffer text; /* empty when the model has no tokenizer */
    TokenDetails details;
    float score;
    FinishReason finish_reason;
} Sequence;

typedef struct {
    Sequence *sequences; /* best first; never empty */
    size_t sequence_count;
    size_t input_tokens;
    size_t output_tokens; /* of all the sequences */
    bool truncated;
} GenerationResult;

/* What has just become final in one input's best sequence. An input's events join to exactly that
 * sequence's tokens and text. */
typedef struct GenerationEvent {
    struct GenerationEvent *next;
    size_t input;
    TokenList tokens;
    Buffer text;
    TokenDetails details;
    Sequence *beams; /* under "draft": the live hypotheses after this step */
    size_t beam_count;
} GenerationEvent;

enum {
    MAX_SEARCHES = 100000
}; /* in one job */

/* Refuses more than that, before anything is allocated for each. */
bool generation_check_search_count(size_t count, Error *err);

/* Checks and tokenizes a request, in time linear in its size. The job borrows nothing from it. */
Job *generation_create(Model *model, const GenerationRequest *request, Error *err);

/* Checks an object of default parameters against a model. */
bool generation_check_defaults(const Model *model, const cJSON *defaults, Error *err);

/* The events since the last call, oldest first, or NULL. All are there once the job is done. */
GenerationEvent *generation_take_events(Job *job);

/* The same, but it stops at the event that reaches `tokens`, which counts those of drafts too. If
 * any are left, the job notifies again. */
GenerationEvent *generation_take_events_up_to(Job *job, size_t tokens, bool *has_more);

/* Frees a list of events. */
void generation_events_free(GenerationEvent *events);

/* One input's result, for a job that succeeded. It lives as long as the job. */
const GenerationResult *generation_result(const Job *job, size_t input);

/* Whether a length limit ended any sequence of those results. */
bool generation_reached_limit(const Job *base);

/* All results as tensors of [inputs, n]. An input with fewer than n sequences is filled with empty
 * ones, which score minus infinity. */
typedef struct {
    Tensor sequences; /* [inputs, n, the longest] */
    Tensor lengths;
    Tensor scores;
    Tensor texts;
} GenerationTable;

/* The table lasts while both the job and the arena do. */
bool generation_tabulate(const Job *base, int64_t padding, Arena *arena, GenerationTable *out,
                         Error *err);

/* What a generating model's metadata says. */
typedef struct {
    const char *family;
    bool needs_tensors; /* steps follow its search, so it refuses to generate */
    bool has_tokenizer;
    size_t vocabulary_size;
    size_t max_input_tokens;
    const char *example_input; /* text that suits the model */
} GenerationInfo;

GenerationInfo generation_info(const Model *model);

/* The codes that "source_lang" and "target_lang" take, by number; NULL past the last. */
const char *generation_language(const Model *model, size_t index);
