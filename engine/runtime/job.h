/* One request's work, as its submitter sees it. generation.h and inference.h make jobs. */
#pragma once

#include <stdbool.h>

#include "engine/base/error.h"
#include "engine/base/meter.h"

typedef struct Job Job;

/* Called, on any thread, when the job has new events or is done. It must only wake the submitter:
 * it runs under the job's lock. */
typedef void JobNotify(void *context);

/* Whether the job has ended. Then outcome->code is ERR_NONE, or says why it failed. */
bool job_is_done(Job *job, Error *outcome);

/* Blocks until a submitted job ends, and returns whether it succeeded. */
bool job_wait(Job *job, Error *err);

/* Counts the job's results until it is freed, once it is given a quota. The submitter may use it
 * before submitting, and after the job is done. */
Meter *job_meter(Job *job);

/* Gives up the job, and cancels whatever of it is left. No notification follows. Accepts NULL. */
void job_release(Job *job);
