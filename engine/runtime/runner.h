/* Inside the runtime: runs a model's graphs for many units of work. It joins those that may share a
 * run, shares time between the runs that are under way, and tries a failed join again one by one.
 */
#pragma once

#include "engine/models/decoder.h"
#include "engine/runtime/task.h"

typedef struct Lease Lease;

/* A task's work, while it is in a batch. */
typedef struct Member {
    Work work; /* first, so that a Work pointer leads back here */
    Task *task;
    size_t round;     /* in which its inputs are read; a request has one input in each */
    bool is_running;  /* in a run that is paused, so it cannot leave */
    bool has_stepped; /* in this round of steps */
    bool is_lone;     /* a run that it shared has failed */
} Member;

/* Starts with its first three fields set. One thread uses it at a time. */
typedef struct {
    Workspace workspace;
    const Decoder *decoder;
    ModelStats *stats;

    Lease *leases;
    double seconds; /* that each run would have had, were it always under way */
} Runner;

/* Goes on with one run that reads inputs, for a node or more, until it ends or clock_seconds
 * reaches `until`. `unread` is in the order that runs should start in. A failure is left in its
 * Work. */
void runner_read(Runner *runner, Member *const *unread, size_t count, double until);

/* Ends the runs whose members have all been stopped. */
void runner_drop_unwanted(Runner *runner);

/* Advances each search by one token. */
void runner_step(Runner *runner, Member *const *members, size_t count);

/* Call when no run is under way. */
void runner_free(Runner *runner);
