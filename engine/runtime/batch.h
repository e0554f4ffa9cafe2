/* Inside the runtime: one model's tasks on one lane, and which of them are read or stepped next. */
#pragma once

#include "engine/runtime/runner.h"
#include "engine/runtime/scheduler.h"

/* What a lane gives its batches. */
typedef struct {
    const SchedulerOptions *options;
    Budget *budget;
    void (*finish)(Task *task); /* on any thread */
    Team *team;
} BatchHost;

typedef struct Batch Batch;

/* The rows that a batch of the model should be given at once. */
size_t batch_rows(const BatchHost *host, const Model *model);

Batch *batch_open(const BatchHost *host, const Model *model, Error *err);

/* Takes all the arrivals and does a short stretch of work, finishing any stopped tasks. */
void batch_take_turn(Batch *batch, TaskList *arrivals);

/* Call when it holds no tasks. Accepts NULL. */
void batch_close(Batch *batch);
