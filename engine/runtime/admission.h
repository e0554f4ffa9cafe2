/* Inside the runtime: the scheduler's queue, and which of its tasks may start. */
#pragma once

#include "engine/runtime/lane.h"

struct Scheduler {
    SchedulerOptions options;
    pthread_mutex_t lock;
    TAILQ_HEAD(JobQueue, Job) queue; /* jobs with tasks still to admit */
    const Model *sole_model; /* of every job that has been queued since it was empty, or NULL */
    LIST_HEAD(, Job) unfinished;
    SchedulerLoad load;
    Budget budget;
    size_t planned_bytes; /* what the running tasks reserve and guess, but for those aside */
    size_t aside_bytes;
    size_t lane_count;
    Lane lanes[];
};

/* Refuses a task that the budget could never hold. */
bool check_task_fits(const Scheduler *scheduler, WorkNeeds needs, Error *err);

/* Frees the task and its reservation. Any thread. */
void task_finish(Task *task);

/* The rest need the scheduler's lock. */

/* Admits the tasks that now fit. */
void scheduler_admit(Scheduler *scheduler);

void queue_add(Scheduler *scheduler, Job *job, bool goes_first);
void queue_remove(Scheduler *scheduler, Job *job);

/* Ends a job that has nothing left in the queue or in a lane. */
void queue_end_if_idle(Scheduler *scheduler, Job *job);

/* Stops a job, and starts no more of it. */
void queue_drop(Scheduler *scheduler, Job *job, const Error *reason);

/* Starts what it can of a queued job ahead of its turn, if the job is short. */
void queue_admit_if_short(Scheduler *scheduler, Job *job);
