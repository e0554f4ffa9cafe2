/* Jobs that run a tensor model once. */
#pragma once

#include "engine/models/model.h"
#include "engine/runtime/job.h"
#include "engine/tensor/tensor.h"

/* `inputs` has one tensor for each of the graph's, in order; one with DTYPE_NONE was not given.
 * Their types and shapes are checked here. The job takes over their data, which it releases with
 * free(), even when this fails. */
Job *inference_create(Model *model, Tensor *inputs, Error *err);

/* The graph's outputs, in order, for a job that succeeded. They live as long as the job. */
const Tensor *inference_outputs(const Job *job);
