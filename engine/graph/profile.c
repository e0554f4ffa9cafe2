#include "engine/graph/profile.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "engine/base/clock.h"

enum {
    MOST_OPERATORS = 512
};

typedef struct {
    const OpDef *op;
    size_t calls;
    double seconds;
    double least_seconds;
    double multiply_adds;
    double stored_bytes;
} OperatorTime;

static struct {
    bool is_on;
    Roofline roofline;
    pthread_mutex_t lock;
    double first_start;
    double last_end;
    OperatorTime operators[MOST_OPERATORS];
    size_t count;
} profile = {.lock = PTHREAD_MUTEX_INITIALIZER};

void profile_start(const Roofline *roofline)
{
    profile.roofline = *roofline;
    profile.is_on = true;
}

double profile_begin_node(void)
{
    return profile.is_on ? clock_seconds() : 0;
}

static OperatorTime *find_operator(const OpDef *op)
{
    size_t i = 0;
    while (i < profile.count && i + 1 < MOST_OPERATORS && profile.operators[i].op != op)
        i++;
    profile.count = size_max(profile.count, i + 1);
    profile.operators[i].op = op;
    return &profile.operators[i];
}

void profile_end_node(const OpPlan *plan, double began)
{
    if (!profile.is_on)
        return;
    const double now = clock_seconds();
    pthread_mutex_lock(&profile.lock);
    profile.first_start = profile.count == 0 ? began : profile.first_start;
    profile.last_end = now;
    OperatorTime *time = find_operator(plan->node->op);
    time->calls++;
    time->seconds += now - began;
    time->least_seconds += roofline_seconds(&profile.roofline, plan);
    time->multiply_adds += (double)plan->load.multiply_adds;
    time->stored_bytes += (double)plan->load.stored_bytes;
    pthread_mutex_unlock(&profile.lock);
}

static int slowest_first(const void *a, const void *b)
{
    const double difference =
        ((const OperatorTime *)b)->seconds - ((const OperatorTime *)a)->seconds;
    return (difference > 0) - (difference < 0);
}

static double percentage(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

static void put_row(Buffer *out, const char *name, const OperatorTime *time, double whole)
{
    buffer_printf(out, "%-24s %8zu %10.3f %5.1f%% %13.3f %10.3f %12.3f %6.0f%%\n", name,
                  time->calls, time->seconds * 1e3, percentage(time->seconds, whole),
                  2 * time->multiply_adds / 1e6, time->stored_bytes / 1e6,
                  time->least_seconds * 1e3, percentage(time->least_seconds, time->seconds));
}

void profile_report(Buffer *out)
{
    OperatorTime total = {0};
    for (const OperatorTime *time = profile.operators; time < profile.operators + profile.count;
         time++) {
        total.calls += time->calls;
        total.seconds += time->seconds;
        total.least_seconds += time->least_seconds;
        total.multiply_adds += time->multiply_adds;
        total.stored_bytes += time->stored_bytes;
    }
    /* Nodes that run side by side can add up to more than the time that passed. */
    const double elapsed = profile.last_end - profile.first_start;
    const OperatorTime rest = {.seconds = fmax(elapsed - total.seconds, 0)};
    total.seconds += rest.seconds;

    qsort(profile.operators, profile.count, sizeof *profile.operators, slowest_first);
    buffer_printf(out, "%-24s %8s %10s %6s %13s %10s %12s %7s\n", "Operator", "Calls", "ms",
                  "Share", "Mop", "MB stored", "Roofline ms", "Reached");
    for (size_t i = 0; i < profile.count; i++)
        put_row(out, profile.operators[i].op->name, &profile.operators[i], total.seconds);
    put_row(out, "Search and waiting", &rest, total.seconds);
    put_row(out, "Total", &total, total.seconds);

    const Roofline *roofline = &profile.roofline;
    buffer_printf(out,
                  "Roofline: %.0f Gop/s in fp32, %.0f Gop/s in int8, %.1f GB/s from memory, "
                  "%.1f GB/s from cache\n",
                  2 * roofline->float_multiply_adds / 1e9, 2 * roofline->byte_multiply_adds / 1e9,
                  roofline->stored_bytes / 1e9, roofline->cached_bytes / 1e9);
}
