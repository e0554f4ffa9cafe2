/* Inside the runtime: what the scheduler and each kind of job know of each other.
 *
 * A job is one or more tasks, such as the sentences of a document. The scheduler admits tasks to a
 * seat, which is one model's place in one lane, and the lane gives each seat's batch a turn. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "engine/base/budget.h"
#include "engine/base/meter.h"
#include "engine/base/team.h"
#include "engine/graph/executor.h"
#include "engine/models/model.h"
#include "engine/runtime/scheduler.h"
#include "engine/runtime/stats.h"

/* How long one of several that share a thread goes on before another has its turn. */
#define TURN_SECONDS 2e-3

typedef struct Seat Seat;

typedef struct {
    size_t rows;
    size_t bytes;         /* reserved for it: the most that it can come to hold of those foreseen */
    size_t guessed_bytes; /* that it may take besides, as it goes */
    size_t cost;          /* of its work, beside the model's other tasks; 0 when unknown */
} TaskNeeds;

typedef struct Task {
    Job *job;
    size_t index;
    TaskNeeds needs;
    size_t job_rows; /* were all its job's tasks like it, and running */
    bool is_short;   /* it went ahead of long ones, in rows that are kept for that */
    bool is_aside;   /* its memory is from the part that is kept for such cases */
    Seat *seat;
    STAILQ_ENTRY(Task) link; /* in whichever list holds the task */
} Task;

typedef STAILQ_HEAD(TaskList, Task) TaskList;

typedef struct {
    Seat *seat;
    const Model *model;
    const SchedulerOptions *options;
    Team *team;
    Budget *budget;
} BatchPlace;

typedef struct {
    TaskNeeds (*needs)(const Job *job, size_t task);
    /* May be NULL. Has a task that needs more than `room` bytes ask for less, if it can. */
    void (*shrink)(Job *job, size_t task, size_t room);
    void (*destroy)(Job *job);

    /* The rows that a seat holds at once. A larger task gets a seat to itself. */
    size_t (*seat_rows)(const BatchPlace *place);
    void *(*open_batch)(const BatchPlace *place, Error *err);
    /* Takes the seat's new tasks and does a short stretch of work, finishing any stopped tasks. */
    void (*take_turn)(void *batch);
    /* Called when the batch holds no tasks. */
    void (*close_batch)(void *batch);
} JobKind;

struct Job {
    const JobKind *kind;
    Model *model; /* NULL for an order */
    size_t task_count;
    atomic_size_t references;
    atomic_bool stopped; /* cancelled or failed: its tasks should finish at once */

    /* Under the scheduler's lock. */
    Scheduler *scheduler;
    size_t cost; /* of the tasks that it came with, or was last given */
    size_t tasks_admitted;
    size_t tasks_active;
    double submitted; /* on clock_seconds */
    bool in_queue;
    bool in_unfinished;
    TAILQ_ENTRY(Job) queue_link;
    LIST_ENTRY(Job) unfinished_link;

    /* Under `lock`, which also guards what the job's kind shares with its submitter. */
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool done;
    Error error;
    Meter meter; /* on its inputs and results */
    JobNotify *notify;
    void *context;
};

/* Makes a zeroed job of `size` bytes that starts with a Job. */
void *job_create(size_t size, const JobKind *kind, Model *model, Error *err);
void job_unreference(Job *job);

/* Stops the job. The first reason is kept. */
void job_stop(Job *job, const Error *reason);
void job_end(Job *job);

/* Call with the job's lock held. */
void job_notify(Job *job);

/* Counts results that the job will hold until it is released. Call with its lock held. */
bool job_keep_locked(Job *job, size_t bytes, Error *err);
bool job_keep(Job *job, size_t bytes, Error *err);

static inline bool task_is_stopped(const Task *task)
{
    return atomic_load(&task->job->stopped);
}

/* For one of a batch's threads, with no team yet. */
static inline Workspace place_workspace(const BatchPlace *place)
{
    return (Workspace){.kernels = place->options->kernels,
                       .pool.budget = place->budget,
                       .max_loop_turns = place->options->max_loop_turns};
}

/* Appends the tasks admitted since the last call, oldest first. */
void seat_take_tasks(Seat *seat, TaskList *out);

/* Removes and gives the first task, or NULL. */
static inline Task *task_list_pop(TaskList *list)
{
    Task *task = STAILQ_FIRST(list);
    if (task)
        STAILQ_REMOVE_HEAD(list, link);
    return task;
}

/* Gives a task's job more tasks, once all that it had are admitted. They go before other jobs'. */
bool task_add_tasks(Task *task, size_t count, Error *err);

/* Frees the task and its reservation. A failure, unless NULL, stops the whole job. Any thread. */
void task_finish(Task *task, const Error *failure);

/* Takes a stopped job out of the queue. */
void scheduler_withdraw(Scheduler *scheduler, Job *job);

/* Admits the tasks that now fit. Call with the scheduler's lock held. */
void scheduler_admit(Scheduler *scheduler);
