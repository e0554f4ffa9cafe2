/* A job of plain units of work, for testing a model with no job of the product's around it. */
#pragma once

#include "engine/runtime/scheduler.h"
#include "engine/runtime/task.h"

/* Runs the units as one job. `next_pass` may be NULL. Gives whether it succeeded. */
bool run_works(Scheduler *scheduler, Model *model, const Work *works, size_t count,
               bool (*next_pass)(Task *task, bool *again, Error *err), Error *err);

/* Checks floats, which lie `stride` apart, against a list of numbers. */
void assert_floats_near(const float *found, size_t stride, const cJSON *expected, double tolerance,
                        const char *name);
