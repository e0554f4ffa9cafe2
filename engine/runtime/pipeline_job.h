/* Inside the runtime: what inference.h does for a model that is a pipeline. */
#pragma once

#include "engine/runtime/inference.h"

/* The inputs have been checked. It leaves NULL for the data that it takes over. */
Job *pipeline_job_create(Model *model, const InferenceRequest *request, Error *err);

const Tensor *pipeline_job_outputs(const Job *job);
bool pipeline_job_reached_limit(const Job *job);

bool pipeline_check_defaults(const Model *model, const cJSON *defaults, Error *err);
