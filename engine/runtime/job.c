#include "engine/base/memory.h"
#include "engine/runtime/task.h"

void *job_create(size_t size, const JobKind *kind, Model *model, Error *err)
{
    Job *job = mem_alloc(1, size, err);
    if (!job)
        return NULL;
    job->kind = kind;
    job->model = model ? model_retain(model) : NULL;
    job->references = 1;
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->ended, NULL);
    return job;
}

void job_unreference(Job *job)
{
    if (atomic_fetch_sub(&job->references, 1) > 1)
        return;
    job->kind->destroy(job);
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

void job_notify(Job *job)
{
    if (job->notify)
        job->notify(job->context);
}

Meter *job_meter(Job *job)
{
    return &job->meter;
}

bool job_keep_locked(Job *job, size_t bytes, Error *err)
{
    return !job->meter.quota || meter_add(&job->meter, bytes) || meter_explain(&job->meter, err);
}

bool job_keep(Job *job, size_t bytes, Error *err)
{
    pthread_mutex_lock(&job->lock);
    const bool ok = job_keep_locked(job, bytes, err);
    pthread_mutex_unlock(&job->lock);
    return ok;
}

void job_end(Job *job)
{
    pthread_mutex_lock(&job->lock);
    job->done = true;
    pthread_cond_broadcast(&job->ended);
    job_notify(job);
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

void job_release(Job *job)
{
    static const Error cancelled = {ERR_CANCELLED, "the request was cancelled"};
    if (!job)
        return;
    pthread_mutex_lock(&job->lock);
    job->notify = NULL;
    const bool unfinished = job->scheduler && !job->done;
    pthread_mutex_unlock(&job->lock);
    if (unfinished) {
        job_stop(job, &cancelled);
        scheduler_withdraw(job->scheduler, job);
    }
    job_unreference(job);
}
