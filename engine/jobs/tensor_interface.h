/* How a kind of job takes and gives named tensors. engine/jobs/inference.c lists them. */
#pragma once

#include "engine/jobs/inference.h"

typedef struct {
    bool (*serves)(const Model *model);
    bool takes_text; /* as one of several inputs, of which a request gives some */

    /* These are the functions of inference.h. `create` leaves NULL for the data that it takes over.
     */
    size_t (*count)(const Model *model, Side side);
    size_t (*count_optional)(const Model *model); /* may be NULL */
    TensorSpec (*spec)(const Model *model, Side side, size_t index);
    const Tensor *(*keys)(const Model *model, Side side, size_t index); /* may be NULL */
    bool (*check_defaults)(const Model *model, const cJSON *defaults, Error *err);
    Job *(*create)(Model *model, InferenceRequest *request, Error *err);
    const Tensor *(*outputs)(Job *job, Error *err);
    bool (*reached_limit)(const Job *job);
} TensorInterface;

extern const TensorInterface pipeline_interface, encoder_interface, transcription_interface,
    generation_interface;
