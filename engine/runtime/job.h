/* One request's work, as its submitter sees it. engine/jobs makes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "engine/base/error.h"
#include "engine/base/quota.h"

typedef struct Job Job;

/* Called, on any thread, when the job has new events or is done. It must only wake the submitter:
 * it runs under the job's lock. */
typedef void JobNotify(void *context);

/* Starts each of a job's events. What follows is up to the kind of job. */
typedef struct JobEvent {
    struct JobEvent *next;
    size_t weight; /* what it costs to write, in tokens */
    void (*free)(struct JobEvent *event);
} JobEvent;

/* The events since the last call, oldest first, or NULL; all have come once the job is done. It
 * stops at the one that reaches `most_weight`, and if any are left the job notifies again. */
JobEvent *job_take_events(Job *job, size_t most_weight, bool *has_more);

/* Frees a list of events. */
void job_events_free(JobEvent *events);

/* Whether the job has ended. Then outcome->code is ERR_NONE, or says why it failed. */
bool job_is_done(Job *job, Error *outcome);

/* Blocks until a submitted job ends, and returns whether it succeeded. */
bool job_wait(Job *job, Error *err);

/* Counts the job's results until it is freed, once it is given a quota. The submitter may use it
 * before submitting, and after the job is done. */
Meter *job_meter(Job *job);

/* Says whose it is, before it is submitted. Only jobs of one owner share what they have read. */
void job_set_owner(Job *job, uint64_t owner);

/* Gives up the job, and cancels whatever of it is left. No notification follows. Accepts NULL. */
void job_release(Job *job);
