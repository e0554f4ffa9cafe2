/* Inside the runtime: a lane is a team of threads whose time is shared equally between its seats.
 */
#pragma once

#include "engine/runtime/batch.h"

typedef struct Lane Lane;

/* Under the scheduler's lock, except for what only the lane's thread touches. */
struct Seat {
    Lane *lane;
    Model *model;
    size_t rows; /* that it holds at once; a larger task gets the seat to itself */
    size_t task_count;
    bool is_evicted; /* it closes as soon as it is unused */
    size_t short_rows;
    struct {
        size_t count;
        size_t rows;
        size_t cost;
    } usual; /* of the tasks that are not short */
    TaskList new_tasks;
    LIST_ENTRY(Seat) link;

    double seconds;     /* that it has had, on the lane's count */
    bool is_in_turn;    /* running, or interrupted */
    double turn_began;  /* its `seconds` then */
    double turn_length; /* of its last */
    double last_turn;   /* on clock_seconds */
    Batch *batch;       /* the lane's own */
};

struct Lane {
    Scheduler *scheduler;
    pthread_mutex_t *lock;               /* the scheduler's */
    void (*admit)(Scheduler *scheduler); /* called under it, when a seat has given memory back */
    BatchHost host;
    pthread_t thread;

    pthread_cond_t wake;
    bool stopping;
    LIST_HEAD(, Seat) seats;
    size_t rows;          /* of all seats */
    Seat *running;        /* or NULL */
    double charged_until; /* on clock_seconds */
    double seconds;       /* that each seat would have had, were it always busy */
};

/* Starts a lane whose first four fields are set, but for the team. */
bool lane_start(Lane *lane, size_t threads, Error *err);

/* Waits for its tasks, which the caller has stopped, and for its threads. */
void lane_stop(Lane *lane);

/* These need the scheduler's lock. */
bool lane_is_running(const Lane *lane, const Model *model);
bool lane_has_room(const Lane *lane, const Job *job, size_t rows);
/* Whether the job is short beside those of the model's tasks here, and the rows for such jobs have
 * room. */
bool lane_has_short_room(const Lane *lane, const Job *job, size_t rows);
bool lane_add_task(Lane *lane, Task *task, Error *err);
void lane_remove_task(Task *task);
void lane_evict(Lane *lane, const Model *model);
