/* Any model as tensors in and tensors out. A generating model takes text or ids, and gives its
 * sequences padded to one length. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/runtime/job.h"
#include "engine/runtime/registry.h"
#include "engine/tensor/tensor.h"

typedef enum {
    SIDE_INPUT,
    SIDE_OUTPUT,
} Side;

/* "input" or "output". */
const char *side_name(Side side);

size_t signature_count(const Model *model, Side side);
TensorSpec signature_spec(const Model *model, Side side, size_t index);

/* The index of a tensor. The error lists the names that there are. */
bool signature_find(const Model *model, Side side, const char *name, size_t *index, Error *err);

/* "onnx_onnxv1", "pipeline" or "transformers". */
const char *signature_platform(const Model *model);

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
