#include "engine/base/memory.h"
#include "engine/runtime/task.h"

enum {
    EVENT_OVERHEAD = 32 /* what an event costs its reader, besides its weight */
};

void *job_create(size_t size, const Plan *plan, Model *model, Error *err)
{
    Job *job = mem_alloc(1, size, err);
    if (!job)
        return NULL;
    job->plan = plan;
    job->model = model ? model_retain(model) : NULL;
    job->references = 1;
    job->events_end = &job->events;
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->ended, NULL);
    return job;
}

void job_unreference(Job *job)
{
    if (atomic_fetch_sub(&job->references, 1) > 1)
        return;
    job->plan->destroy(job);
    job_events_free(job->events);
    meter_remove(&job->meter, SIZE_MAX);
    model_release(job->model);
    pthread_cond_destroy(&job->ended);
    pthread_mutex_destroy(&job->lock);
    free(job);
}

void job_stop(Job *job, const Error *reason)
{
    pthread_mutex_lock(&job->lock);
    if (!atomic_exchange(&job->stopped, true))
        job->error = *reason;
    pthread_mutex_unlock(&job->lock);
}

static void notify(Job *job)
{
    if (job->notify)
        job->notify(job->context);
}

Meter *job_meter(Job *job)
{
    return &job->meter;
}

void job_set_owner(Job *job, uint64_t owner)
{
    job->owner = owner;
}

void job_emit(Job *job, JobEvent *event)
{
    *job->events_end = event;
    job->events_end = &event->next;
    job->event_weight += event->weight;
    notify(job);
}

JobEvent *job_take_events(Job *job, size_t most_weight, bool *has_more)
{
    pthread_mutex_lock(&job->lock);
    JobEvent *events = job->events;
    JobEvent **end = &events;
    for (size_t taken = 0; *end && taken < most_weight; end = &(*end)->next) {
        taken += EVENT_OVERHEAD + (*end)->weight;
        job->event_weight -= (*end)->weight;
    }
    job->events = *end;
    *end = NULL;
    *has_more = job->events != NULL;
    if (*has_more)
        notify(job);
    else
        job->events_end = &job->events;
    pthread_mutex_unlock(&job->lock);
    return events;
}

void job_events_free(JobEvent *events)
{
    for (JobEvent *next; events; events = next) {
        next = events->next;
        events->free(events);
    }
}

Task job_task(Job *job, size_t index)
{
    Task task = {.work.model = job->model, .job = job, .index = index, .needs.rows = 1};
    job->plan->describe(job, index, &task.work);
    task.work.owner = job->owner;
    const SearchSpec *spec = work_largest_spec(&task.work);
    if (spec->options) {
        task.needs.rows = options_width(spec->options);
        task.needs.bytes = search_bytes(spec);
        task.needs.cost = task.needs.rows * task.work.likely_tokens;
    }
    job->model->kind->add_needs(&task.work, &task.needs);
    task.job_rows = task.needs.rows * job->task_count;
    task.job_cost = job->cost;
    return task;
}

bool job_keep(Job *job, size_t bytes, Error *err)
{
    pthread_mutex_lock(&job->lock);
    const bool ok = meter_keep(&job->meter, bytes, err);
    pthread_mutex_unlock(&job->lock);
    return ok;
}

void job_end(Job *job)
{
    pthread_mutex_lock(&job->lock);
    job->done = true;
    pthread_cond_broadcast(&job->ended);
    notify(job);
    pthread_mutex_unlock(&job->lock);
}

bool job_is_done(Job *job, Error *outcome)
{
    pthread_mutex_lock(&job->lock);
    const bool done = job->done;
    if (done)
        *outcome = job->error;
    pthread_mutex_unlock(&job->lock);
    return done;
}

bool job_wait(Job *job, Error *err)
{
    pthread_mutex_lock(&job->lock);
    while (!job->done)
        pthread_cond_wait(&job->ended, &job->lock);
    *err = job->error;
    pthread_mutex_unlock(&job->lock);
    return err->code == ERR_NONE;
}
