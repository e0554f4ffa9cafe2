/* Admission happens whenever a job arrives or a task ends, under one lock, so a job counts as
 * queued only when there really is no room for it. */
#include "engine/runtime/admission.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"

/* Models that one pass over the queue can find full before it gives up. */
enum {
    MOST_FULL_MODELS = 64
};

void queue_add(Scheduler *scheduler, Job *job, bool goes_first)
{
    const bool is_sole = TAILQ_EMPTY(&scheduler->queue) || scheduler->sole_model == job->model;
    scheduler->sole_model = is_sole ? job->model : NULL;
    if (goes_first)
        TAILQ_INSERT_HEAD(&scheduler->queue, job, queue_link);
    else
        TAILQ_INSERT_TAIL(&scheduler->queue, job, queue_link);
    job->in_queue = true;
}

void queue_remove(Scheduler *scheduler, Job *job)
{
    if (job->in_queue)
        TAILQ_REMOVE(&scheduler->queue, job, queue_link);
    job->in_queue = false;
}

static void count_running(Scheduler *scheduler, size_t jobs)
{
    scheduler->load.running = jobs;
    atomic_store_explicit(&scheduler->budget.serves_several, jobs > 1, memory_order_release);
}

void queue_end_if_idle(Scheduler *scheduler, Job *job)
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

bool check_task_fits(const Scheduler *scheduler, WorkNeeds needs, Error *err)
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

void queue_drop(Scheduler *scheduler, Job *job, const Error *reason)
{
    job_stop(job, reason);
    queue_remove(scheduler, job);
    queue_end_if_idle(scheduler, job);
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
        queue_drop(scheduler, job, &err);
        return false;
    }
    if (job->tasks_admitted++ == 0) {
        scheduler->load.queued--;
        count_running(scheduler, scheduler->load.running + 1);
        stats_count_wait(job->model->stats, clock_seconds() - job->submitted);
    }
    job->tasks_active++;
    queue_remove(scheduler, job);
    if (job->tasks_admitted < job->task_count && !atomic_load(&job->stopped))
        queue_add(scheduler, job, false);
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
        Task task = job_task(job, job->tasks_admitted);
        if (!check_task_fits(scheduler, task.needs, &err)) { /* the budget has shrunk */
            queue_drop(scheduler, job, &err);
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

void queue_admit_if_short(Scheduler *scheduler, Job *job)
{
    while (choose_lane(scheduler, lane_has_short_room, job, 1)) {
        Task task = job_task(job, job->tasks_admitted);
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
        queue_admit_if_short(scheduler, job);
    }
}

void task_finish(Task *task)
{
    Job *job = task->job;
    Scheduler *scheduler = job->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    lane_remove_task(task);
    unreserve(scheduler, task);
    job->tasks_active--;
    if (task_is_stopped(task))
        queue_remove(scheduler, job);
    queue_end_if_idle(scheduler, job);
    scheduler_admit(scheduler);
    if (task->is_short)
        admit_short_jobs(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    free(task);
}
