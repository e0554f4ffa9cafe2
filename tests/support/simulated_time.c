#include "tests/support/simulated_time.h"

#include "engine/base/clock.h"
#include "tests/support/generating.h"

enum {
    NANOSECONDS_PER_LOOK = 5000,
    NANOSECONDS_PER_PRODUCT = 200,
};

static atomic_size_t nanoseconds;

double clock_seconds(void)
{
    return 1e-9 * (double)atomic_fetch_add(&nanoseconds, NANOSECONDS_PER_LOOK);
}

static void timed_matmul(const Matmul *job, size_t first_panel, size_t end_panel)
{
    const size_t columns = (end_panel - first_panel) * kernels_available(0)->panel_width;
    nanoseconds += NANOSECONDS_PER_PRODUCT * job->rows * job->b.depth * columns;
    kernels_available(0)->matmul(job, first_panel, end_panel);
}

SchedulerOptions simulated_options(void)
{
    static Kernels timed;
    if (!timed.matmul) {
        timed = *kernels_available(0);
        timed.matmul = timed_matmul;
    }
    SchedulerOptions options = roomy_options();
    options.kernels = &timed;
    return options;
}
