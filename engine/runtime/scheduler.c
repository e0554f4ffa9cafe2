/* Admission happens whenever a job arrives or a task ends, under one lock, so a job counts as
 * queued only when there really is no room for it. */
#include "engine/runtime/scheduler.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/runtime/lane.h"

/* Models that one pass over the queue can find full before it gives up. */
enum {
    MOST_FULL_MODELS = 64
};

struct Scheduler {
    SchedulerOptions options;
    pthread_mutex_t lock;
    TAILQ_HEAD(, Job) queue; /* jobs with tasks still to admit */
    const Model *sole_model; /* of every job that has been queued since it was empty, or NULL */
    LIST_HEAD(, Job) unfinished;
    SchedulerLoad load;
    size_t reserved_bytes;
    size_t lane_count;
    Lane lanes[];
};

static void enqueue(Scheduler *scheduler, Job *job, bool goes_first)
{
    const bool is_sole = TAILQ_EMPTY(&scheduler->queue) || scheduler->sole_model == job->model;
    scheduler->sole_model = is_sole ? job->model : NULL;
    if (goes_first)
        TAILQ_INSERT_HEAD(&scheduler->queue, job, queue_link);
    else
        TAILQ_INSERT_TAIL(&scheduler->queue, job, queue_link);
    job->in_queue = true;
}

static void remove_from_queue(Scheduler *scheduler, Job *job)
{
    if (job->in_queue)
        TAILQ_REMOVE(&scheduler->queue, job, queue_link);
    job->in_queue = false;
}

static void track(Scheduler *scheduler, Job *job)
{
    atomic_fetch_add(&job->references, 1);
    job->scheduler = scheduler;
    job->submitted = clock_seconds();
    LIST_INSERT_HEAD(&scheduler->unfinished, job, unfinished_link);
    job->in_unfinished = true;
    scheduler->load.queued++;
}

/* Ends a job that has nothing left in the queue or in a lane. */
static void end_if_idle(Scheduler *scheduler, Job *job)
{
    if (job->in_queue || job->tasks_active > 0 || !job->in_unfinished)
        return;
    LIST_REMOVE(job, unfinished_link);
    job->in_unfinished = false;
    if (job->tasks_admitted > 0)
        scheduler->load.running--;
    else
        scheduler->load.queued--;
    job_end(job);
    job_unreference(job);
}

/* The least busy lane with room, or NULL. */
static Lane *choose_lane(Scheduler *scheduler, const Job *job, size_t rows)
{
    Lane *best = NULL;
    for (Lane *lane = scheduler->lanes; lane < scheduler->lanes + scheduler->lane_count; lane++) {
        if ((!best || lane->rows < best->rows) && lane_has_room(lane, job, rows))
            best = lane;
    }
    return best;
}

static void admit_task(Scheduler *scheduler, Job *job, TaskNeeds needs, Lane *lane)
{
    Error err;
    Task *task = mem_alloc(1, sizeof *task, &err);
    if (task)
        *task = (Task){.job = job, .index = job->tasks_admitted, .needs = needs};
    if (!task || !lane_add_task(lane, task, &err)) {
        free(task);
        job_stop(job, &err);
        return;
    }
    if (job->tasks_admitted++ == 0) {
        scheduler->load.queued--;
        scheduler->load.running++;
        stats_count_wait(job->model->stats, clock_seconds() - job->submitted);
    }
    job->tasks_active++;
    scheduler->reserved_bytes += needs.bytes;
}

static bool is_among(const Model *model, const Model *const *models, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (models[i] == model)
            return true;
    }
    return false;
}

/* Jobs take turns, one task each, so a document does not hold up a sentence. A task that does not
 * fit is not overtaken by others that want the same room, so a large one is not starved either. */
static void admit(Scheduler *scheduler)
{
    const Model *full[MOST_FULL_MODELS];
    size_t full_count = 0;
    Job *next = TAILQ_FIRST(&scheduler->queue);
    while (next && full_count < MOST_FULL_MODELS) {
        Job *job = next;
        next = TAILQ_NEXT(job, queue_link);
        if (is_among(job->model, full, full_count))
            continue;
        const TaskNeeds needs = job->kind->needs(job, job->tasks_admitted);
        Lane *lane = choose_lane(scheduler, job, needs.rows);
        if (!lane && scheduler->sole_model)
            return;
        if (!lane) {
            full[full_count++] = job->model;
            continue;
        }
        if (needs.bytes > scheduler->options.memory_budget - scheduler->reserved_bytes)
            return;

        remove_from_queue(scheduler, job);
        admit_task(scheduler, job, needs, lane);
        if (job->tasks_admitted < job->task_count && !atomic_load(&job->stopped)) {
            enqueue(scheduler, job, false);
            next = next ? next : job;
        }
        end_if_idle(scheduler, job);
    }
}

void task_finish(Task *task, const Error *failure)
{
    Job *job = task->job;
    Scheduler *scheduler = task->seat->lane->scheduler;
    if (failure)
        job_stop(job, failure);

    pthread_mutex_lock(&scheduler->lock);
    lane_remove_task(task);
    scheduler->reserved_bytes -= task->needs.bytes;
    job->tasks_active--;
    if (failure)
        remove_from_queue(scheduler, job);
    end_if_idle(scheduler, job);
    admit(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    free(task);
}

void scheduler_withdraw(Scheduler *scheduler, Job *job)
{
    pthread_mutex_lock(&scheduler->lock);
    remove_from_queue(scheduler, job);
    end_if_idle(scheduler, job);
    admit(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
}

static bool check_fits(const Scheduler *scheduler, const Job *job, size_t first, size_t count,
                       Error *err)
{
    for (size_t task = first; task < first + count; task++) {
        const size_t bytes = job->kind->needs(job, task).bytes;
        if (bytes > scheduler->options.memory_budget)
            return error_set(err, ERR_INVALID,
                             "the request could need %zu MiB, and the memory budget is %zu MiB; "
                             "send less, or ask for fewer beams or tokens",
                             divide_up(bytes, MEBIBYTE),
                             scheduler->options.memory_budget / MEBIBYTE);
    }
    return true;
}

bool task_add_tasks(Task *task, size_t count, Error *err)
{
    Job *job = task->job;
    Scheduler *scheduler = job->scheduler;
    if (!check_fits(scheduler, job, job->task_count, count, err))
        return false;
    pthread_mutex_lock(&scheduler->lock);
    job->task_count += count;
    if (count > 0 && !atomic_load(&job->stopped))
        enqueue(scheduler, job, true);
    pthread_mutex_unlock(&scheduler->lock);
    return true;
}

bool scheduler_submit(Scheduler *scheduler, Job *job, JobNotify *notify, void *context, Error *err)
{
    if (!check_fits(scheduler, job, 0, job->task_count, err))
        return false;
    job->notify = notify;
    job->context = context;

    pthread_mutex_lock(&scheduler->lock);
    track(scheduler, job);
    if (job->task_count > 0)
        enqueue(scheduler, job, false);
    admit(scheduler);
    const bool refused = job->in_queue && job->tasks_admitted == 0 &&
                         scheduler->load.queued > scheduler->options.max_queue;
    if (refused) {
        job->notify = NULL;
        remove_from_queue(scheduler, job);
    }
    end_if_idle(scheduler, job);
    pthread_mutex_unlock(&scheduler->lock);
    return !refused || error_set(err, ERR_BUSY, "the queue of %zu requests is full; try again soon",
                                 scheduler->options.max_queue);
}

SchedulerLoad scheduler_load(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    const SchedulerLoad load = scheduler->load;
    pthread_mutex_unlock(&scheduler->lock);
    return load;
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

    for (size_t i = 0; i < lanes; i++) {
        Lane *lane = &scheduler->lanes[i];
        *lane = (Lane){
            .scheduler = scheduler, .options = &scheduler->options, .lock = &scheduler->lock};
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
}

void scheduler_stop(Scheduler *scheduler)
{
    static const Error stopping = {ERR_UNAVAILABLE, "the server is stopping"};
    if (!scheduler)
        return;
    pthread_mutex_lock(&scheduler->lock);
    for (Job *job = LIST_FIRST(&scheduler->unfinished), *later; job; job = later) {
        later = LIST_NEXT(job, unfinished_link);
        job_stop(job, &stopping);
        remove_from_queue(scheduler, job);
        end_if_idle(scheduler, job);
    }
    pthread_mutex_unlock(&scheduler->lock);

    for (size_t i = 0; i < scheduler->lane_count; i++)
        lane_stop(&scheduler->lanes[i]);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}
