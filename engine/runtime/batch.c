/* Continuous batching. New inputs are read, and every search that is ready takes one step, whatever
 * its width and settings. Time is shared so that one request cannot make another much slower: each
 * whose inputs are being read gets as much as the steps take, and narrow ones get steps of their
 * own between those that a wide one makes slow.
 *
 * Large weights should be read once a step, so all of a lane's threads work on one group of tasks.
 * Where the model's work is too small to split, each thread has a group. */
#include "engine/runtime/batch.h"

#include <math.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"

#define LEAST_CREDIT_SECONDS 1e-6
#define QUICK_SECONDS 0.5e-3 /* of a run that gains little from a team */
#define TINY_SECONDS 10e-6   /* less than a request costs the event loop, which needs a core too */

enum {
    NARROW_RATIO = 4 /* of a wide request's rows to a narrow one's */
};

typedef struct {
    Task **items;
    size_t count;
    size_t capacity;
} TaskArray;

typedef struct {
    alignas(CACHE_LINE) Runner runner;
    const BatchHost *host;
    TaskList arrivals;
    size_t rows;      /* of all its tasks */
    TaskArray unread; /* by round */
    TaskArray searching;
    double reading_credit; /* seconds that each request may be read for before the next step */
    double narrow_credit;  /* seconds of steps for narrow requests alone */
} Group;

struct Batch {
    size_t count;
    Group groups[];
};

static bool is_pass_over(const Task *task)
{
    const Work *work = &task->work;
    return !work->next.graph || (work->next.is_step && search_rows(work->search) == 0);
}

static void finish_task(Group *group, Task *task)
{
    group->rows -= task->needs.rows;
    group->host->finish(task);
}

/* Requests take turns to have an input read, so one with many does not hold up the next. A newcomer
 * goes early in the next round, and never in this one, which therefore ends. */
static void insert_by_round(TaskArray *unread, Task *task)
{
    task->leads = true;
    task->round = unread->count > 0 ? unread->items[0]->round + 1 : 0;
    size_t at = 0;
    for (size_t i = 0; i < unread->count; i++) {
        const Task *other = unread->items[i];
        if (other->job == task->job) {
            task->leads = false;
            task->round = other->round + 1;
        }
        if (other->round < task->round ||
            (other->round == task->round && (other->leads || !task->leads)))
            at = i + 1;
    }
    memmove(unread->items + at + 1, unread->items + at, (unread->count++ - at) * sizeof task);
    unread->items[at] = task;
}

static bool create_search(Work *work, Error *err)
{
    return !work->spec.options || (work->search = search_create(&work->spec, err));
}

static bool open_work(Group *group, Work *work, Error *err)
{
    return create_search(work, err) &&
           work->model->kind->decoder->open_work(work, &group->runner.workspace, err);
}

/* Returns whether the task's plan has given it another pass. */
static bool begin_next_pass(Group *group, Task *task)
{
    Work *work = &task->work;
    const Plan *plan = task->job->plan;
    Error err;
    bool again = false;
    bool ok = !plan->next_pass || plan->next_pass(task, &again, &err);
    if (ok && again) {
        search_free(work->search);
        work->search = NULL;
        task->has_stepped = false;
        ok = create_search(work, &err) &&
             work->model->kind->decoder->begin_pass(work, &group->runner.workspace, &err);
    }
    if (!ok)
        job_stop(task->job, &err);
    return ok && again;
}

static bool is_leaving(Group *group, Task *task)
{
    if (task->is_running)
        return false;
    while (!task_is_stopped(task) && is_pass_over(task)) {
        if (!begin_next_pass(group, task))
            return true;
    }
    return task_is_stopped(task);
}

static void join(Group *group, Task *task)
{
    Error err;
    const size_t count = group->unread.count + group->searching.count + 1;
    if (!ARRAY_RESERVE(group->unread.items, group->unread.capacity, count, &err) ||
        !ARRAY_RESERVE(group->searching.items, group->searching.capacity, count, &err)) {
        job_stop(task->job, &err);
        finish_task(group, task);
        return;
    }
    if (!open_work(group, &task->work, &err))
        job_stop(task->job, &err);
    insert_by_round(&group->unread, task);
}

static void leave(Group *group, Task *task)
{
    Work *work = &task->work;
    const Plan *plan = task->job->plan;
    work->model->kind->decoder->close_work(work, &group->runner.workspace);
    search_free(work->search);
    Error err;
    if (plan->done && !task_is_stopped(task) && !plan->done(task, &err))
        job_stop(task->job, &err);
    finish_task(group, task);
}

/* Lets go of those that have ended, and moves those that have been read, or have a new pass to
 * read. */
static void sort_out(Group *group, TaskArray *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        Task *task = list->items[i];
        if (is_leaving(group, task))
            leave(group, task);
        else if (list == &group->searching && !task->work.next.is_step)
            insert_by_round(&group->unread, task);
        else if (list == &group->unread && task->work.next.is_step)
            group->searching.items[group->searching.count++] = task;
        else
            list->items[kept++] = task;
    }
    list->count = kept;
}

static size_t count_tasks_of(const TaskArray *list, const Job *job)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += list->items[i]->job == job;
    return count;
}

/* Inputs that wait hold no memory, so with no search under way the runner alone can tell. */
static bool serves_several_jobs(const Group *group)
{
    if (group->searching.count == 0)
        return false;
    const Job *job = group->searching.items[0]->job;
    return count_tasks_of(&group->unread, job) + count_tasks_of(&group->searching, job) <
           group->unread.count + group->searching.count;
}

static size_t count_reading_jobs(const TaskArray *unread)
{
    size_t count = 0;
    for (size_t i = 0; i < unread->count; i++)
        count += unread->items[i]->leads || unread->items[i]->round == unread->items[0]->round;
    return count;
}

/* Whether reading holds up a stream, or a request that has nothing left to be read. Otherwise it
 * goes first, as the steps then have the most rows. */
static bool does_reading_hold_up(const Group *group)
{
    for (size_t i = 0; i < group->searching.count; i++) {
        const Job *job = group->searching.items[i]->job;
        if (job->streams || count_tasks_of(&group->unread, job) == 0)
            return true;
    }
    return false;
}

/* Returns whether it is time for a step. */
static bool read_inputs(Group *group)
{
    TaskArray *unread = &group->unread;
    const bool is_shared = does_reading_hold_up(group);
    group->runner.workspace.pool.serves_several = serves_several_jobs(group);
    const double jobs = (double)count_reading_jobs(unread);
    const double start = clock_seconds();
    const double until = start + fmin(TURN_SECONDS, is_shared ? group->reading_credit * jobs : 1);
    double now = start;
    for (; unread->count > 0 && now < until; now = clock_seconds()) {
        runner_read(&group->runner, unread->items, unread->count, until);
        sort_out(group, unread);
    }
    group->reading_credit = is_shared ? group->reading_credit - (now - start) / jobs : 0;
    return unread->count == 0 || (is_shared && group->reading_credit < LEAST_CREDIT_SECONDS);
}

/* Moves the searches of narrow requests to the front, and counts them if they are a small part of a
 * step. `wide_part` is the part that the widest request has. */
static size_t find_narrow(TaskArray *searching, double *wide_part)
{
    size_t widest = 0, rows = 0;
    for (size_t i = 0; i < searching->count; i++) {
        widest = size_max(widest, searching->items[i]->job_rows);
        rows += searching->items[i]->needs.rows;
    }
    size_t count = 0, narrow_rows = 0;
    for (size_t i = 0; i < searching->count; i++) {
        Task *task = searching->items[i];
        if (NARROW_RATIO * task->job_rows > widest)
            continue;
        searching->items[i] = searching->items[count];
        searching->items[count++] = task;
        narrow_rows += task->needs.rows;
    }
    *wide_part = widest < rows ? (double)widest / (double)rows : 1;
    return NARROW_RATIO * narrow_rows <= rows ? count : 0;
}

static void step(Group *group)
{
    double wide_part;
    const size_t narrow_count = find_narrow(&group->searching, &wide_part);
    const bool is_narrow = narrow_count > 0 && group->narrow_credit > 0;
    const size_t count = is_narrow ? narrow_count : group->searching.count;
    group->runner.workspace.pool.serves_several = serves_several_jobs(group);
    const double start = clock_seconds();
    runner_step(&group->runner, group->searching.items, count);
    const double seconds = clock_seconds() - start;
    group->reading_credit = seconds + (group->unread.count > 0 ? group->reading_credit : 0);
    group->narrow_credit =
        is_narrow ? group->narrow_credit - seconds
                  : seconds * wide_part + (narrow_count > 0 ? group->narrow_credit : 0);

    for (size_t i = 0; i < count; i++) {
        Task *task = group->searching.items[i];
        Error err;
        if (!task_is_stopped(task) && !task->job->plan->progress(task, &err))
            job_stop(task->job, &err);
    }
    sort_out(group, &group->searching);
}

static void take_turn(Group *group)
{
    while (!STAILQ_EMPTY(&group->arrivals))
        join(group, task_list_pop(&group->arrivals));
    runner_drop_unwanted(&group->runner);
    sort_out(group, &group->searching);
    sort_out(group, &group->unread);
    if (group->unread.count == 0 || read_inputs(group))
        step(group);
}

static void take_turns_side_by_side(void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    Batch *batch = context;
    for (Group *group = batch->groups + begin; group < batch->groups + end; group++) {
        group->runner.workspace.team = NULL;
        take_turn(group);
    }
}

/* Whether each thread should have a group of its own just now. */
static bool is_spread(const Batch *batch)
{
    const Runner *first = &batch->groups[0].runner;
    if (first->model->spread != SPREAD_WHEN_QUICK)
        return true;
    bool is_quick = first->latest_seconds > TINY_SECONDS && first->latest_seconds <= QUICK_SECONDS;
    for (const Group *group = batch->groups; group < batch->groups + batch->count; group++)
        is_quick &= group->rows == 0 || group->runner.latest_seconds <= QUICK_SECONDS;
    return is_quick;
}

static void deal(Group *groups, size_t count, Task *task)
{
    Group *lightest = groups;
    for (Group *group = groups; group < groups + count; group++)
        lightest = group->rows < lightest->rows ? group : lightest;
    lightest->rows += task->needs.rows;
    STAILQ_INSERT_TAIL(&lightest->arrivals, task, link);
}

void batch_take_turn(Batch *batch, TaskList *arrivals)
{
    Team *team = batch->groups[0].host->team;
    const bool spreads = is_spread(batch);
    while (!STAILQ_EMPTY(arrivals))
        deal(batch->groups, spreads ? batch->count : 1, task_list_pop(arrivals));
    size_t busy_count = 0;
    for (size_t i = 0; i < batch->count; i++)
        busy_count += batch->groups[i].rows > 0;
    if (spreads && busy_count > 1) {
        team_run(team, take_turns_side_by_side, batch, batch->count, 1);
        return;
    }
    for (Group *group = batch->groups; group < batch->groups + batch->count; group++) {
        group->runner.workspace.team = team;
        if (group->rows > 0)
            take_turn(group);
    }
}

static size_t count_groups(const BatchHost *host, const Model *model)
{
    return model->spread == SPREAD_NEVER ? 1 : team_size(host->team);
}

size_t batch_rows(const BatchHost *host, const Model *model)
{
    if (model->kind->lane_rows)
        return model->kind->lane_rows(model, team_size(host->team));
    return host->options->max_batch_rows * count_groups(host, model);
}

Batch *batch_open(const BatchHost *host, const Model *model, Error *err)
{
    const size_t count = count_groups(host, model);
    Batch *batch = mem_alloc_aligned(sizeof *batch + count * sizeof(Group), err);
    if (!batch)
        return NULL;
    batch->count = count;
    const Workspace workspace = {
        .kernels = host->options->kernels,
        .pool = {.budget = host->budget, .is_reserved = model->kind->reserves_memory},
        .max_loop_turns = host->options->max_loop_turns};
    for (Group *group = batch->groups; group < batch->groups + count; group++) {
        *group = (Group){.runner = {.workspace = workspace, .model = model}, .host = host};
        STAILQ_INIT(&group->arrivals);
    }
    return batch;
}

void batch_close(Batch *batch)
{
    for (size_t i = 0; batch && i < batch->count; i++) {
        runner_free(&batch->groups[i].runner);
        free(batch->groups[i].unread.items);
        free(batch->groups[i].searching.items);
    }
    free(batch);
}
