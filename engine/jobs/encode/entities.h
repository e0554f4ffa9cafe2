/* Groups labelled tokens into entities, as transformers' pipeline does. */
#pragma once

#include "engine/jobs/encode/encode.h"

typedef struct {
    const char *label; /* without its "B-" or "I-", unless tokens are not grouped */
    float score;
    Span word;         /* as the tokenizer decodes it */
    size_t start, end; /* in characters */
    size_t index;      /* of its first token, counting the one that opens the frame */
} Entity;

/* Starts as {0}. */
typedef struct {
    Entity *items;
    size_t count;
    size_t capacity;
    Arena words;
} Entities;

/* Those of one input of a job that succeeded, in order. Free `out` in either case. */
bool encode_find_entities(const Job *job, size_t input, Entities *out, Error *err);

void entities_free(Entities *entities);
