/* Inside the runtime: runs a model's graphs for many units of work. It joins those that may share a
 * run, shares time between the runs that are under way, and tries a failed join again one by one.
 */
#pragma once

#include "engine/runtime/stats.h"
#include "engine/runtime/task.h"

/* How long one of several that share a thread goes on before another has its turn. */
#define TURN_SECONDS 2e-3

typedef struct Lease Lease;

/* Starts with its first two fields set. One thread uses it at a time. */
typedef struct {
    Workspace workspace;
    const Model *model;

    Lease *leases;
    double seconds;        /* that each run would have had, were it always under way */
    double latest_seconds; /* of the latest read: so far, or in all */
} Runner;

/* Goes on with one run that reads inputs, for a node or more, until it ends or clock_seconds
 * reaches `until`. `unread` is in the order that runs should start in. A failure stops its job. */
void runner_read(Runner *runner, Task *const *unread, size_t count, double until);

/* Ends the runs whose members have all been stopped. */
void runner_drop_unwanted(Runner *runner);

/* Advances each search by one token. */
void runner_step(Runner *runner, Task *const *tasks, size_t count);

/* Call when no run is under way. */
void runner_free(Runner *runner);
