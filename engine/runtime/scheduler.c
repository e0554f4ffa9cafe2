#include "engine/runtime/scheduler.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/runtime/admission.h"

static void track(Scheduler *scheduler, Job *job)
{
    atomic_fetch_add(&job->references, 1);
    job->scheduler = scheduler;
    job->submitted = clock_seconds();
    LIST_INSERT_HEAD(&scheduler->unfinished, job, unfinished_link);
    job->in_unfinished = true;
    scheduler->load.queued++;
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
        pthread_mutex_lock(&job->scheduler->lock);
        queue_drop(job->scheduler, job, &cancelled);
        scheduler_admit(job->scheduler);
        pthread_mutex_unlock(&job->scheduler->lock);
    }
    job_unreference(job);
}

/* Checks that each task could fit, and adds up their cost. */
static bool measure(const Scheduler *scheduler, Job *job, size_t first, size_t count, size_t *cost,
                    Error *err)
{
    *cost = 0;
    for (size_t task = first; task < first + count; task++) {
        const size_t room = budget_room(&scheduler->budget);
        WorkNeeds needs = job_task(job, task).needs;
        if (needs.bytes > room && job->plan->shrink) {
            job->plan->shrink(job, task, room);
            needs = job_task(job, task).needs;
        }
        if (!check_task_fits(scheduler, needs, err))
            return false;
        *cost += needs.cost;
    }
    return true;
}

bool task_add_tasks(Task *task, size_t count, Error *err)
{
    Job *job = task->job;
    Scheduler *scheduler = job->scheduler;
    size_t cost;
    if (!measure(scheduler, job, job->task_count, count, &cost, err))
        return false;
    pthread_mutex_lock(&scheduler->lock);
    job->task_count += count;
    job->cost = cost + (job->in_queue ? job->cost : 0);
    if (count > 0 && !job->in_queue && !atomic_load(&job->stopped))
        queue_add(scheduler, job, true);
    pthread_mutex_unlock(&scheduler->lock);
    return true;
}

void task_change_model(Task *task, Model *model)
{
    Job *job = task->job;
    pthread_mutex_lock(&job->scheduler->lock);
    Model *former = job->model;
    job->model = model_retain(model);
    pthread_mutex_unlock(&job->scheduler->lock);
    model_release(former);
}

size_t task_most_bytes(const Task *task)
{
    return budget_room(&task->job->scheduler->budget);
}

static bool refuse_queueing(const Scheduler *scheduler, Error *err)
{
    return error_set(err, ERR_BUSY,
                     "the queue of %zu requests is full (--max-queue); try again soon",
                     scheduler->options.max_queue);
}

static bool has_waiting_job(const Scheduler *scheduler, const Model *model)
{
    const Job *job;
    TAILQ_FOREACH(job, &scheduler->queue, queue_link)
    {
        if (job->model == model && job->tasks_admitted == 0)
            return true;
    }
    return false;
}

bool scheduler_check_queue(Scheduler *scheduler, const Model *model, Error *err)
{
    pthread_mutex_lock(&scheduler->lock);
    const bool is_full =
        scheduler->load.queued >= scheduler->options.max_queue && has_waiting_job(scheduler, model);
    pthread_mutex_unlock(&scheduler->lock);
    return !is_full || refuse_queueing(scheduler, err);
}

bool scheduler_submit(Scheduler *scheduler, Job *job, JobNotify *notify, void *context, Error *err)
{
    if (!measure(scheduler, job, 0, job->task_count, &job->cost, err))
        return false;
    job->notify = notify;
    job->context = context;

    pthread_mutex_lock(&scheduler->lock);
    track(scheduler, job);
    if (job->task_count > 0)
        queue_add(scheduler, job, false);
    if (job->in_queue)
        queue_admit_if_short(scheduler, job);
    scheduler_admit(scheduler);
    const bool refused = job->in_queue && job->tasks_admitted == 0 &&
                         scheduler->load.queued > scheduler->options.max_queue;
    if (refused) {
        job->notify = NULL;
        queue_remove(scheduler, job);
    }
    queue_end_if_idle(scheduler, job);
    pthread_mutex_unlock(&scheduler->lock);
    return !refused || refuse_queueing(scheduler, err);
}

bool scheduler_has_started(Scheduler *scheduler, const Job *job)
{
    pthread_mutex_lock(&scheduler->lock);
    const bool has_started = job->tasks_admitted > 0;
    pthread_mutex_unlock(&scheduler->lock);
    return has_started;
}

SchedulerLoad scheduler_load(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    SchedulerLoad load = scheduler->load;
    pthread_mutex_unlock(&scheduler->lock);
    load.memory = budget_use(&scheduler->budget);
    return load;
}

void scheduler_set_memory_budget(Scheduler *scheduler, size_t bytes)
{
    if (scheduler->budget.limit == bytes)
        return;
    scheduler->budget.limit = bytes;
    budget_settle(&scheduler->budget);
}

Scheduler *scheduler_start(const SchedulerOptions *options, Error *err)
{
    const size_t lanes = divide_up(options->threads, options->lane_threads);
    Scheduler *scheduler = mem_alloc(1, sizeof *scheduler + lanes * sizeof(Lane), err);
    if (!scheduler)
        return NULL;
    scheduler->options = *options;
    TAILQ_INIT(&scheduler->queue);
    pthread_mutex_init(&scheduler->lock, NULL);
    pthread_mutex_init(&scheduler->budget.lock, NULL);
    pthread_mutex_init(&scheduler->budget.shelf.lock, NULL);
    scheduler->budget.limit = options->memory_budget;

    for (size_t i = 0; i < lanes; i++) {
        Lane *lane = &scheduler->lanes[i];
        *lane = (Lane){.scheduler = scheduler,
                       .lock = &scheduler->lock,
                       .admit = scheduler_admit,
                       .host = {&scheduler->options, &scheduler->budget, task_finish, NULL}};
        if (!lane_start(lane, (options->threads + i) / lanes, err)) {
            scheduler_stop(scheduler);
            return NULL;
        }
        scheduler->lane_count++;
    }
    return scheduler;
}

void scheduler_evict(Scheduler *scheduler, const Model *model)
{
    pthread_mutex_lock(&scheduler->lock);
    for (size_t i = 0; i < scheduler->lane_count; i++)
        lane_evict(&scheduler->lanes[i], model);
    pthread_mutex_unlock(&scheduler->lock);
    shelf_forget(&scheduler->budget.shelf, model);
}

void scheduler_stop(Scheduler *scheduler)
{
    static const Error stopping = {ERR_UNAVAILABLE, "the server is stopping"};
    if (!scheduler)
        return;
    pthread_mutex_lock(&scheduler->lock);
    for (Job *job = LIST_FIRST(&scheduler->unfinished), *later; job; job = later) {
        later = LIST_NEXT(job, unfinished_link);
        queue_drop(scheduler, job, &stopping);
    }
    pthread_mutex_unlock(&scheduler->lock);

    for (size_t i = 0; i < scheduler->lane_count; i++)
        lane_stop(&scheduler->lanes[i]);
    shelf_shrink(&scheduler->budget.shelf, 0);
    pthread_mutex_destroy(&scheduler->budget.shelf.lock);
    pthread_mutex_destroy(&scheduler->budget.lock);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}
