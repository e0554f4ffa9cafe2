/* The bounded queue and the lanes of threads that serve all models. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/budget.h"
#include "engine/base/error.h"
#include "engine/kernels/kernels.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"

typedef struct Scheduler Scheduler;

typedef struct {
    const Kernels *kernels; /* those that the models were loaded with */
    size_t threads;
    size_t lane_threads;   /* the most in one lane */
    size_t max_queue;      /* jobs that may wait */
    size_t max_batch_rows; /* hypotheses that one lane decodes at once, for one model */
    size_t memory_budget;  /* bytes that all lanes compute in, weights aside */
    size_t max_loop_turns; /* of an ONNX loop, with those inside it; 0 for any number */
} SchedulerOptions;

typedef struct {
    size_t running;
    size_t queued;
    BudgetUse memory;
} SchedulerLoad;

Scheduler *scheduler_start(const SchedulerOptions *options, Error *err);

/* Fails every unfinished job with ERR_UNAVAILABLE and joins the threads. Accepts NULL. */
void scheduler_stop(Scheduler *scheduler);

/* Has idle lanes let go of a model, and of the buffers that they keep for it. Its jobs go on. */
void scheduler_evict(Scheduler *scheduler, const Model *model);

/* Queues a job. Fails with ERR_BUSY when the queue is full, and with ERR_INVALID when the job could
 * never fit the budget. Either way the caller still releases the job. `notify` may be NULL. */
bool scheduler_submit(Scheduler *scheduler, Job *job, JobNotify *notify, void *context, Error *err);

/* Fails with ERR_BUSY when a job for the model would find the queue full, so that none is made. */
bool scheduler_check_queue(Scheduler *scheduler, const Model *model, Error *err);

/* Whether any of a submitted job has left the queue. */
bool scheduler_has_started(Scheduler *scheduler, const Job *job);

/* Running jobs keep what they have reserved. */
void scheduler_set_memory_budget(Scheduler *scheduler, size_t bytes);

/* Counts jobs and their memory. */
SchedulerLoad scheduler_load(Scheduler *scheduler);
