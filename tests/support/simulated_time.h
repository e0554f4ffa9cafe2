/* A program that calls this gets a clock_seconds that counts work: each multiplication and each
 * look at the clock take a fixed time. How a lane shares its time is then the same on every run. */
#pragma once

#include "engine/runtime/scheduler.h"

/* As roomy_options, with kernels that move the clock. A step of a tiny checkpoint takes some 5 ms.
 */
SchedulerOptions simulated_options(void);
