/* Has an encoder read texts, for their vectors, their labels or the entities in them. */
#pragma once

#include "engine/jobs/encode/settings.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"

enum {
    MAX_ENCODE_INPUTS = 100000
};

/* A text, a pair of texts, or ids. */
typedef struct {
    Span text;            /* inputs in a row that have the same bytes here are tokenized once */
    Span pair;            /* `data` is NULL for none */
    const int64_t *ids;   /* in their frame; NULL for a text */
    const int64_t *types; /* may be NULL */
    size_t id_count;
} EncodeInput;

/* The job copies what it needs of this. */
typedef struct {
    const EncodeInput *inputs;
    size_t input_count;
    const char *noun; /* for an input, which messages then name by its number; or NULL */
    const cJSON *defaults;
    const cJSON *parameters;
    size_t max_pair_tokens; /* the second text of a pair is cut to this, unless it is 0 */
    bool wants_logits; /* of each token, in place of entities: a text must then fit in one window */
} EncodeRequest;

typedef struct {
    const float *values; /* a vector of the settings' `dimensions`, or logits */
    size_t tokens;       /* that the model read */
    bool truncated;
} EncodeResult;

bool encode_check_input_count(size_t count, Error *err);

/* The model must have a TextEncoder. */
Job *encode_create(Model *model, const EncodeRequest *request, Error *err);

const TextEncoder *encode_encoder(const Job *job);
const EncodeSettings *encode_settings(const Job *job);
size_t encode_result_count(const Job *job);

/* Its values are there once the job has succeeded. */
const EncodeResult *encode_result(const Job *job, size_t input);

/* Over all its inputs. */
size_t encode_total_tokens(const Job *job);
bool encode_any_truncated(const Job *job);
