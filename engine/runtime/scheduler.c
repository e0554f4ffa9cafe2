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
    TAILQ_HEAD(JobQueue, Job) queue; /* jobs with tasks still to admit */
    const Model *sole_model; /* of every job that has been queued since it was empty, or NULL */
    LIST_HEAD(, Job) unfinished;
    SchedulerLoad load;
    Budget budget;
    size_t planned_bytes; /* what the running tasks reserve and guess, but for those aside */
    size_t aside_bytes;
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

static void count_running(Scheduler *scheduler, size_t jobs)
{
    scheduler->load.running = jobs;
    atomic_store_explicit(&scheduler->budget.serves_several, jobs > 1, memory_order_release);
}

/* Ends a job that has nothing left in the queue or in a lane. */
static void end_if_idle(Scheduler *scheduler, Job *job)
{
    if (job->in_queue || job->tasks_active > 0 || !job->in_unfinished)
        return;
    LIST_REMOVE(job, unfinished_link);
    job->in_unfinished = false;
    if (job->tasks_admitted > 0)
        count_running(scheduler, scheduler->load.running - 1);
    else
        scheduler->load.queued--;
    job_end(job);
    job_unreference(job);
}

typedef bool HasRoom(const Lane *lane, const Job *job, size_t rows);

/* The least busy lane with room, or NULL. */
static Lane *choose_lane(Scheduler *scheduler, HasRoom *has_room, const Job *job, size_t rows)
{
    Lane *best = NULL;
    for (Lane *lane = scheduler->lanes; lane < scheduler->lanes + scheduler->lane_count; lane++) {
        if ((!best || lane->rows < best->rows) && has_room(lane, job, rows))
            best = lane;
    }
    return best;
}

static bool check_fits(const Scheduler *scheduler, TaskNeeds needs, Error *err)
{
    const size_t room = budget_room(&scheduler->budget);
    return needs.bytes <= room ||
           error_set(err, ERR_INVALID,
                     "the request could need %.1f MiB, and one request may have %.1f MiB "
                     "(--memory-budget); send less, or ask for fewer beams or tokens",
                     (double)needs.bytes / MEBIBYTE, (double)room / MEBIBYTE);
}

static size_t planned_for(const Task *task)
{
    return task->needs.bytes + task->needs.guessed_bytes;
}

/* Tasks take memory in turn, and a guess that is too large only makes its task run alone. A little
 * is kept aside for those that need not wait behind them: short ones, and a model's only one. */
static bool reserve(Scheduler *scheduler, Task *task, const Lane *lane, bool is_in_turn)
{
    const size_t bytes = planned_for(task);
    const size_t room = budget_room(&scheduler->budget);
    const bool fits = scheduler->planned_bytes == 0 || scheduler->planned_bytes + bytes <= room;
    task->is_aside = bytes > 0 && !(is_in_turn && fits);
    if (task->is_aside && (scheduler->aside_bytes + bytes > budget_aside(&scheduler->budget) ||
                           (!task->is_short && lane_is_running(lane, task->job->model))))
        return false;
    if (!budget_promise(&scheduler->budget, task->needs.bytes))
        return false;
    *(task->is_aside ? &scheduler->aside_bytes : &scheduler->planned_bytes) += bytes;
    return true;
}

static void unreserve(Scheduler *scheduler, const Task *task)
{
    budget_unpromise(&scheduler->budget, task->needs.bytes);
    *(task->is_aside ? &scheduler->aside_bytes : &scheduler->planned_bytes) -= planned_for(task);
}

static Task next_task(Job *job)
{
    return (Task){.job = job,
                  .index = job->tasks_admitted,
                  .needs = job->kind->needs(job, job->tasks_admitted)};
}

static void drop(Scheduler *scheduler, Job *job, const Error *reason)
{
    job_stop(job, reason);
    remove_from_queue(scheduler, job);
    end_if_idle(scheduler, job);
}

/* Gives a lane a task whose memory is reserved. Returns whether its job is still in the queue,
 * where it goes to the back. */
static bool start_task(Scheduler *scheduler, const Task *reserved, Lane *lane)
{
    Error err;
    Job *job = reserved->job;
    Task *task = mem_copy(reserved, sizeof *task, &err);
    if (!task || !lane_add_task(lane, task, &err)) {
        free(task);
        unreserve(scheduler, reserved);
        drop(scheduler, job, &err);
        return false;
    }
    if (job->tasks_admitted++ == 0) {
        scheduler->load.queued--;
        count_running(scheduler, scheduler->load.running + 1);
        stats_count_wait(job->model->stats, clock_seconds() - job->submitted);
    }
    job->tasks_active++;
    remove_from_queue(scheduler, job);
    if (job->tasks_admitted < job->task_count && !atomic_load(&job->stopped))
        enqueue(scheduler, job, false);
    return job->in_queue;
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
void scheduler_admit(Scheduler *scheduler)
{
    const Model *full[MOST_FULL_MODELS];
    size_t full_count = 0;
    bool memory_is_wanted = false;
    Job *next = TAILQ_FIRST(&scheduler->queue);
    while (next && full_count < MOST_FULL_MODELS) {
        Job *job = next;
        next = TAILQ_NEXT(job, queue_link);
        if (is_among(job->model, full, full_count))
            continue;
        Error err;
        Task task = next_task(job);
        if (!check_fits(scheduler, task.needs, &err)) { /* the budget has shrunk */
            drop(scheduler, job, &err);
            continue;
        }
        Lane *lane = choose_lane(scheduler, lane_has_room, job, task.needs.rows);
        if (lane && reserve(scheduler, &task, lane, !memory_is_wanted)) {
            if (start_task(scheduler, &task, lane) && !next)
                next = job;
            continue;
        }
        if (scheduler->sole_model)
            return;
        memory_is_wanted |= lane != NULL;
        full[full_count++] = job->model;
    }
}

/* Starts what it can of a queued job ahead of its turn, if the job is short. */
static void admit_if_short(Scheduler *scheduler, Job *job)
{
    while (choose_lane(scheduler, lane_has_short_room, job, 1)) {
        Task task = next_task(job);
        task.is_short = true;
        Lane *lane = choose_lane(scheduler, lane_has_short_room, job, task.needs.rows);
        if (!lane || !reserve(scheduler, &task, lane, false) || !start_task(scheduler, &task, lane))
            return;
    }
}

/* A job that is part way through moves to the back, so this stops at the one that was last. */
static void admit_short_jobs(Scheduler *scheduler)
{
    const Job *last = TAILQ_LAST(&scheduler->queue, JobQueue);
    for (Job *job = TAILQ_FIRST(&scheduler->queue), *next; job; job = next) {
        next = job == last ? NULL : TAILQ_NEXT(job, queue_link);
        admit_if_short(scheduler, job);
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
    unreserve(scheduler, task);
    job->tasks_active--;
    if (failure)
        remove_from_queue(scheduler, job);
    end_if_idle(scheduler, job);
    scheduler_admit(scheduler);
    if (task->is_short)
        admit_short_jobs(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    free(task);
}

void scheduler_withdraw(Scheduler *scheduler, Job *job)
{
    pthread_mutex_lock(&scheduler->lock);
    remove_from_queue(scheduler, job);
    end_if_idle(scheduler, job);
    scheduler_admit(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
}

/* Checks that each task could fit, and adds up their cost. */
static bool measure(const Scheduler *scheduler, const Job *job, size_t first, size_t count,
                    size_t *cost, Error *err)
{
    *cost = 0;
    for (size_t task = first; task < first + count; task++) {
        const TaskNeeds needs = job->kind->needs(job, task);
        if (!check_fits(scheduler, needs, err))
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
    job->cost = cost;
    if (count > 0 && !atomic_load(&job->stopped))
        enqueue(scheduler, job, true);
    pthread_mutex_unlock(&scheduler->lock);
    return true;
}

static bool refuse_queueing(const Scheduler *scheduler, Error *err)
{
    return error_set(err, ERR_BUSY,
                     "the queue of %zu requests is full (--max-queue); try again soon",
                     scheduler->options.max_queue);
}

bool scheduler_check_queue(Scheduler *scheduler, const Model *model, Error *err)
{
    pthread_mutex_lock(&scheduler->lock);
    const Job *waiting = NULL;
    if (scheduler->load.queued >= scheduler->options.max_queue)
        waiting = TAILQ_FIRST(&scheduler->queue);
    while (waiting && (waiting->model != model || waiting->tasks_admitted > 0))
        waiting = scheduler->sole_model && scheduler->sole_model != model
                      ? NULL
                      : TAILQ_NEXT(waiting, queue_link);
    pthread_mutex_unlock(&scheduler->lock);
    return !waiting || refuse_queueing(scheduler, err);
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
        enqueue(scheduler, job, false);
    scheduler_admit(scheduler);
    if (job->in_queue)
        admit_if_short(scheduler, job);
    const bool refused = job->in_queue && job->tasks_admitted == 0 &&
                         scheduler->load.queued > scheduler->options.max_queue;
    if (refused) {
        job->notify = NULL;
        remove_from_queue(scheduler, job);
    }
    end_if_idle(scheduler, job);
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
    if (scheduler->budget.limit != bytes)
        scheduler->budget.limit = bytes;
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
    scheduler->budget.limit = options->memory_budget;

    for (size_t i = 0; i < lanes; i++) {
        Lane *lane = &scheduler->lanes[i];
        *lane = (Lane){.scheduler = scheduler,
                       .options = &scheduler->options,
                       .lock = &scheduler->lock,
                       .budget = &scheduler->budget};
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
        drop(scheduler, job, &stopping);
    }
    pthread_mutex_unlock(&scheduler->lock);

    for (size_t i = 0; i < scheduler->lane_count; i++)
        lane_stop(&scheduler->lanes[i]);
    pthread_mutex_destroy(&scheduler->budget.lock);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}
