/* Any model as named tensors in and out, by whichever kind of job suits it. */
#pragma once

#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"

typedef enum {
    SIDE_INPUT,
    SIDE_OUTPUT,
} Side;

/* "input" or "output". */
const char *side_name(Side side);

size_t signature_count(const Model *model, Side side);
TensorSpec signature_spec(const Model *model, Side side, size_t index);

/* What each place of a tensor's last axis stands for, such as a class: INT64 or BYTES, or NULL. */
const Tensor *signature_keys(const Model *model, Side side, size_t index);

/* The index of a tensor. The error lists the names that there are. */
bool signature_find(const Model *model, Side side, const char *name, size_t *index, Error *err);

/* Whether its inputs are texts or ids to choose from, and not numbers that must all be given. */
bool signature_takes_text(const Model *model);

typedef struct {
    Tensor *inputs; /* one for each of the model's, in order; one with DTYPE_NONE was not given */
    size_t optional_count; /* of further inputs after those, which have defaults */
    /* For a model that searches, as in a GenerationRequest. Events are its last search's. */
    const cJSON *defaults;
    const cJSON *parameters;
    bool stream;
    size_t result_count; /* set by inference_create: the inputs that have a generation_result */
} InferenceRequest;

/* Gives a request room for every input, and for those with defaults, which the signature does not
 * count. The index of any of them is good for signature_spec. */
bool inference_reserve_inputs(const Model *model, InferenceRequest *request, Arena *arena,
                              Error *err);
bool inference_find_input(const Model *model, const char *name, size_t *index, Error *err);

/* Checks an object of default parameters against a model that searches. */
bool inference_check_defaults(const Model *model, const cJSON *defaults, Error *err);

/* Checks the inputs' types and shapes. Their data is taken over or freed, even when this fails. */
Job *inference_create(Model *model, InferenceRequest *request, Error *err);

/* Releases the data of inputs that no job has taken over. */
void inference_free_inputs(const Model *model, InferenceRequest *request);

/* All outputs, in order, of a job that succeeded; or NULL. They live as long as the job. */
const Tensor *inference_outputs(Job *job, Error *err);

/* Whether a length limit ended any sequence that one of its searches returned. */
bool inference_reached_limit(const Job *job);
