/* What the scheduler and each kind of job know of each other.
 *
 * A job is a plan for one or more units of work, such as the sentences of a document. Each becomes
 * a task when the scheduler admits it to a seat, which is one model's share of one lane. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "engine/models/model.h"
#include "engine/runtime/job.h"

typedef struct Scheduler Scheduler;
typedef struct Seat Seat;

typedef struct Task {
    Work work; /* first, so that a Work pointer leads back here */
    Job *job;
    size_t index;
    WorkNeeds needs;
    size_t job_rows; /* were all its job's tasks like it, and running */
    size_t job_cost; /* when it was admitted */
    bool is_short;   /* it went ahead of long ones, in rows that are kept for that */
    bool is_aside;   /* its memory is from the part that is kept for such cases */
    Seat *seat;
    STAILQ_ENTRY(Task) link; /* until its batch takes it */

    /* The batch's. */
    size_t round;     /* in which its inputs are read; a job has one task in each */
    bool leads;       /* no other of its job was waiting to be read */
    bool is_running;  /* in a run that is paused, so it cannot leave */
    bool has_stepped; /* in this round of steps */
    bool is_lone;     /* a run that it shared has failed */
} Task;

typedef STAILQ_HEAD(TaskList, Task) TaskList;

/* A kind of job. Each has a file in engine/jobs. `shrink`, `next_pass` and `done` may be NULL. */
typedef struct {
    /* Says what a unit of work is. It may run under the scheduler's lock. */
    void (*describe)(const Job *job, size_t index, Work *work);

    /* Makes a unit smaller, where it may, when it needs more than the `room` bytes that any can
     * have.
     */
    void (*shrink)(Job *job, size_t index, size_t room);

    /* These run in a lane, on several threads at once. A failure stops the job. */
    bool (*progress)(Task *task, Error *err); /* after each step of a search, the last one too */
    bool (*done)(Task *task, Error *err);     /* after work that succeeded; it may add tasks */

    /* Runs likewise, at the end of each pass, while the work still has its search and what it
     * wanted. To have another pass it changes the work, and sets *again. */
    bool (*next_pass)(Task *task, bool *again, Error *err);

    void (*destroy)(Job *job);
} Plan;

struct Job {
    const Plan *plan;
    Model *model; /* NULL for an order */
    size_t task_count;
    bool streams; /* someone waits for each of its events */
    uint64_t owner;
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

    /* Under `lock`, which also guards what the job's plan shares with its submitter. */
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool done;
    Error error;
    Meter meter; /* on its inputs and results */
    JobEvent *events;
    JobEvent **events_end;
    size_t event_weight; /* of those */
    JobNotify *notify;
    void *context;
};

/* Makes a zeroed job of `size` bytes that starts with a Job. */
void *job_create(size_t size, const Plan *plan, Model *model, Error *err);
void job_unreference(Job *job);

/* Stops the job. The first reason is kept. */
void job_stop(Job *job, const Error *reason);
void job_end(Job *job);

/* Takes over an event for the submitter. Call with the job's lock held. */
void job_emit(Job *job, JobEvent *event);

/* Counts results that the job will hold until it is released. */
bool job_keep(Job *job, size_t bytes, Error *err);

/* One of a job's units of work, as a task that has not been admitted. */
Task job_task(Job *job, size_t index);

static inline bool task_is_stopped(const Task *task)
{
    return atomic_load(&task->job->stopped);
}

/* Removes and gives the first task, or NULL. */
static inline Task *task_list_pop(TaskList *list)
{
    Task *task = STAILQ_FIRST(list);
    if (task)
        STAILQ_REMOVE_HEAD(list, link);
    return task;
}

/* Gives a task's job more tasks, from one thread at a time. If all that it had are admitted, they
 * go before other jobs'. */
bool task_add_tasks(Task *task, size_t count, Error *err);

/* Has the tasks that a job is given from now on run on another model. All its others are done. */
void task_change_model(Task *task, Model *model);

/* The most memory that one request may have. */
size_t task_most_bytes(const Task *task);
