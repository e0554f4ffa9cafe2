/* What /v1/completions and /v1/chat/completions share: all but their prompts, and the members of a
 * choice that hold its text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api/generate_request.h"

/* The keys of a body that are not generation parameters. */
#define COMPLETION_KEYS                                                                            \
    "model", "n", "best_of", "stream", "stream_options", "use_beam_search", "logprobs",            \
        "response_format", "user"

/* Where a choice's text stands. */
typedef struct {
    size_t prompt;
    bool has_begun;      /* a piece of it has been written */
    size_t characters;   /* that have been written */
    bool truncated;      /* its prompt was cut; set for its last piece */
    const char *warning; /* likewise */
} ChoiceText;

typedef struct {
    const char *id_prefix;
    const char *object;
    const char *chunk_object;

    /* Writes a choice's text and "logprobs": all of them, or the piece that follows `cursor`. */
    void (*put_text)(Exchange *exchange, const Sequence *sequence, ChoiceText *cursor);
} CompletionShape;

/* A handler's state. */
typedef struct {
    const CompletionShape *shape;
    uint64_t id;
    int64_t created;
    size_t n; /* choices for each prompt; the search may return more */
    bool has_logprobs;
    bool streams_usage;
    bool only_echoes; /* "max_tokens" is 0 */
    size_t prompt_count;
    Bytes *echoes;        /* for each prompt, or NULL: text that goes before its choices' */
    ChoiceText *streamed; /* of each prompt's first choice */
} Completion;

/* Reads the body, finds the model, and gives the generation parameters. `own_keys` end with NULL.
 */
cJSON *completion_read(Exchange *exchange, const CompletionShape *shape,
                       const char *const *own_keys, Error *err);

/* Sets exchange->job. */
bool completion_start(Exchange *exchange, const GenerateInputs *prompts, const cJSON *parameters,
                      Error *err);

/* A handler's other members. */
size_t completion_reply_cost(const Exchange *exchange);
bool completion_finish(Exchange *exchange, Error *err);
void completion_put_event(Exchange *exchange, const JobEvent *news);
