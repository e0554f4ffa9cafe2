#include "tests/support/lone_work.h"

#include <math.h>

#include "tests/support/testing.h"

typedef struct {
    Job job;
    Plan plan;
    const Work *works;
} WorksJob;

static void describe(const Job *job, size_t index, Work *work)
{
    *work = ((const WorksJob *)job)->works[index];
    work->model = job->model;
}

static bool progress(Task *task, Error *err)
{
    (void)task, (void)err;
    return true;
}

static void destroy(Job *job)
{
    (void)job;
}

bool run_works(Scheduler *scheduler, Model *model, const Work *works, size_t count,
               bool (*next_pass)(Task *task, bool *again, Error *err), Error *err)
{
    WorksJob *job = job_create(sizeof *job, NULL, model, err);
    assert_ok(job, *err);
    job->plan = (Plan){
        .describe = describe, .progress = progress, .next_pass = next_pass, .destroy = destroy};
    job->works = works;
    job->job.plan = &job->plan;
    job->job.task_count = count;
    const bool ok =
        scheduler_submit(scheduler, &job->job, NULL, NULL, err) && job_wait(&job->job, err);
    job_release(&job->job);
    return ok;
}

void assert_floats_near(const float *found, size_t stride, const cJSON *expected, double tolerance,
                        const char *name)
{
    require(expected && expected->child, "%s: nothing is expected", name);
    size_t i = 0;
    for (const cJSON *number = expected->child; number; number = number->next, i++)
        require(fabs(found[i * stride] - number->valuedouble) <= tolerance,
                "%s: number %zu is %g, not %g", name, i, found[i * stride], number->valuedouble);
}
