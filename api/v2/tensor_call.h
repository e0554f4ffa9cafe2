/* Runs any model from tensors to tensors. */
#pragma once

#include "api/signature.h"
#include "engine/runtime/job.h"
#include "engine/runtime/registry.h"

typedef struct {
    Tensor *inputs;          /* one for each of the model's; DTYPE_NONE where it was not given */
    const cJSON *parameters; /* for a model that searches */
    bool stream;
    size_t rows; /* set by tensor_call_create, for a generating model */
} TensorCall;

/* Takes over the inputs' data, even when it fails. */
Job *tensor_call_create(const ServedModel *served, TensorCall *call, Error *err);

/* Releases the data of inputs that no job has taken over. */
void tensor_call_free_inputs(const Model *model, TensorCall *call);

/* All outputs of a job that succeeded. They last while both the job and the arena do. */
const Tensor *tensor_call_outputs(const Model *model, const Job *job, Arena *arena, Error *err);

/* Whether a length limit ended any sequence that one of the job's searches returned. */
bool tensor_call_reached_limit(const Model *model, const Job *job);
