/* Reads the body of /v1/completions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api/http/exchange.h"

/* Where a choice's text stands. */
typedef struct {
    Bytes echo;          /* the prompt, under "echo", until it has been written */
    size_t characters;   /* that have been written */
    bool truncated;      /* its prompt was cut; set for its last piece */
    const char *warning; /* likewise */
} ChoiceText;

typedef struct {
    uint64_t id;
    int64_t created;
    size_t n; /* choices for each prompt; the search may return more */
    bool has_logprobs;
    bool streams_usage;
    size_t prompt_count;
    ChoiceText *starts;   /* for each prompt */
    ChoiceText *streamed; /* of each prompt's first choice */
} Completion;

/* Finds the model, and sets exchange->job. `out` points into the exchange's arena. */
bool openai_read_request(Exchange *exchange, cJSON *root, Completion *out, Error *err);
