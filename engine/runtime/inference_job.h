/* Inside the runtime: a tensor job, and the batch that computes it. */
#pragma once

#include "engine/runtime/inference.h"
#include "engine/runtime/task.h"

typedef struct {
    Job job;
    Tensor *inputs;
    Tensor *outputs;
    size_t rows; /* along axis 0 when it may join others, else 0 */
} InferenceJob;

/* The runs that a lane has going at once for one model. */
static inline size_t inference_runner_count(const BatchPlace *place)
{
    return size_max(team_size(place->team), 2);
}

void *inference_batch_open(const BatchPlace *place, Error *err);
void inference_batch_turn(void *batch);
void inference_batch_close(void *batch);
