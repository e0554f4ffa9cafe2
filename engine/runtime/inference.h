/* Jobs that run a tensor model or a pipeline once. */
#pragma once

#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"
#include "engine/tensor/tensor.h"

typedef struct {
    Tensor *inputs; /* one for each of the graph's, in order; one with DTYPE_NONE was not given */
    /* For a pipeline's searches, as in a GenerationRequest. Events are its last unroll step's. */
    const cJSON *defaults;
    const cJSON *parameters;
    bool stream;
} InferenceRequest;

/* Checks the inputs' types and shapes. The job takes over their data, which it releases with
 * free(), even when this fails. */
Job *inference_create(Model *model, const InferenceRequest *request, Error *err);

/* The graph's outputs, in order, for a job that succeeded. They live as long as the job. */
const Tensor *inference_outputs(const Job *job);

/* Whether a length limit ended any sequence that one of its searches returned. */
bool inference_reached_limit(const Job *job);
