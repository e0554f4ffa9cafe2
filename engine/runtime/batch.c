/* Continuous batching. New inputs are read, and every search that is ready takes one step, whatever
 * its width and settings. Time is shared so that one request cannot make another much slower: each
 * whose inputs are being read gets as much as the steps take, and narrow ones get steps of their
 * own between those that a wide one makes slow.
 *
 * Large weights should be read once a step, so all of a lane's threads work on one batch. Small
 * ones stay in the cache, where a step is too short to split, so each thread has a batch. */
#include <math.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/jobs/searches.h"
#include "engine/models/transformer_run.h"
#include "engine/runtime/runner.h"

#define LEAST_CREDIT_SECONDS 1e-6

enum {
    SMALL_PIPELINE_BYTES = 2 * MEBIBYTE,
    NARROW_RATIO = 4, /* of a wide request's rows to a narrow one's */
};

typedef struct {
    Member member; /* first, so that a Member pointer leads back here */
    Transcript report;
    size_t part;
} Generating;

typedef struct {
    Member **items;
    size_t count;
    size_t capacity;
} MemberList;

typedef struct {
    alignas(CACHE_LINE) Runner runner;
    TaskList arrivals;
    size_t rows;       /* of members and arrivals */
    MemberList unread; /* by round */
    MemberList searching;
    double reading_credit; /* seconds that each request may be read for before the next step */
    double narrow_credit;  /* seconds of steps for narrow requests alone */
} Batch;

typedef struct {
    BatchPlace place;
    size_t count;
    Batch batches[];
} Batches;

static GenerationJob *job_of(const Member *member)
{
    return (GenerationJob *)member->task->job;
}

static bool is_leaving(const Member *member)
{
    const Work *work = &member->work;
    const bool is_complete =
        !work->next.graph || (work->next.is_step && search_rows(work->search) == 0);
    return !member->is_running && (work->failed || task_is_stopped(member->task) || is_complete);
}

static bool open_member(Batch *batch, Generating *generating, Error *err)
{
    const Task *task = generating->member.task;
    const GenerationJob *job = job_of(&generating->member);
    Work *work = &generating->member.work;
    generating->part = task->index - job->first_task;
    work->model = job->job.model;
    work->inputs = job->works ? &job->works[generating->part] : NULL;
    if (job->part_count > 0) {
        const SearchSpec spec = generation_spec(job, generating->part);
        work->search = search_create(&spec, err);
        if (!work->search)
            return false;
    }
    return batch->runner.decoder->open_work(work, &batch->runner.workspace, err);
}

static void finish_task(Batch *batch, Task *task, const Error *failure)
{
    batch->rows -= task->needs.rows;
    task_finish(task, failure);
}

/* Requests take turns to have an input read, so one with many does not hold up the next. */
static void insert_by_round(MemberList *unread, Member *member)
{
    member->round = unread->count > 0 ? unread->items[0]->round : 0;
    size_t at = 0;
    for (size_t i = 0; i < unread->count; i++) {
        if (unread->items[i]->task->job == member->task->job)
            member->round = unread->items[i]->round + 1;
        if (unread->items[i]->round <= member->round)
            at = i + 1;
    }
    memmove(unread->items + at + 1, unread->items + at, (unread->count++ - at) * sizeof member);
    unread->items[at] = member;
}

static void join(Batch *batch, Task *task)
{
    Error err;
    const size_t count = batch->unread.count + batch->searching.count + 1;
    Generating *generating = NULL;
    if (ARRAY_RESERVE(batch->unread.items, batch->unread.capacity, count, &err) &&
        ARRAY_RESERVE(batch->searching.items, batch->searching.capacity, count, &err))
        generating = mem_alloc(1, sizeof *generating, &err);
    if (!generating) {
        finish_task(batch, task, &err);
        return;
    }
    Member *member = &generating->member;
    member->task = task;
    member->work.failed = !open_member(batch, generating, &member->work.error);
    insert_by_round(&batch->unread, member);
}

static void leave(Batch *batch, Member *member)
{
    Work *work = &member->work;
    Workspace *workspace = &batch->runner.workspace;
    const GenerationJob *job = job_of(member);
    const bool concludes = job->conclude && !work->failed && !task_is_stopped(member->task);
    batch->runner.decoder->close_work(work, workspace);
    search_free(work->search);
    transcript_free(&((Generating *)member)->report);
    if (concludes)
        work->failed = !job->conclude(member->task, pool_limit(&workspace->pool), &work->error);
    finish_task(batch, member->task, work->failed ? &work->error : NULL);
    free(member);
}

/* Lets go of those that have ended, and moves on those that have been read. */
static void sort_out(Batch *batch, MemberList *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        Member *member = list->items[i];
        if (is_leaving(member))
            leave(batch, member);
        else if (list == &batch->unread && member->work.next.is_step)
            batch->searching.items[batch->searching.count++] = member;
        else
            list->items[kept++] = member;
    }
    list->count = kept;
}

static bool is_all_for(const MemberList *list, const Job *job)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->task->job != job)
            return false;
    }
    return true;
}

static bool serves_several_jobs(const Batch *batch)
{
    const MemberList *list = batch->unread.count > 0 ? &batch->unread : &batch->searching;
    const Job *job = list->count > 0 ? list->items[0]->task->job : NULL;
    return !is_all_for(&batch->unread, job) || !is_all_for(&batch->searching, job);
}

static size_t count_reading_jobs(const MemberList *unread)
{
    size_t count = 1;
    while (count < unread->count && unread->items[count]->round == unread->items[0]->round)
        count++;
    return count;
}

/* Returns whether it is time for a step. A request that is alone, and no stream, is read first, as
 * its steps then have the most rows. */
static bool read_inputs(Batch *batch)
{
    MemberList *unread = &batch->unread;
    const bool is_shared =
        batch->searching.count > 0 &&
        (batch->runner.workspace.pool.serves_several || job_of(batch->searching.items[0])->stream);
    const double jobs = (double)count_reading_jobs(unread);
    const double start = clock_seconds();
    const double until = start + fmin(TURN_SECONDS, is_shared ? batch->reading_credit * jobs : 1);
    double now = start;
    for (; unread->count > 0 && now < until; now = clock_seconds()) {
        runner_read(&batch->runner, unread->items, unread->count, until);
        sort_out(batch, unread);
    }
    batch->reading_credit = is_shared ? batch->reading_credit - (now - start) / jobs : 0;
    return unread->count == 0 || (is_shared && batch->reading_credit < LEAST_CREDIT_SECONDS);
}

/* Moves the searches of narrow requests to the front, and counts them if they are a small part of a
 * step. `wide_part` is the part that the widest request has. */
static size_t find_narrow(MemberList *searching, double *wide_part)
{
    size_t widest = 0, rows = 0;
    for (size_t i = 0; i < searching->count; i++) {
        widest = size_max(widest, searching->items[i]->task->job_rows);
        rows += searching->items[i]->task->needs.rows;
    }
    size_t count = 0, narrow_rows = 0;
    for (size_t i = 0; i < searching->count; i++) {
        Member *member = searching->items[i];
        if (NARROW_RATIO * member->task->job_rows > widest)
            continue;
        searching->items[i] = searching->items[count];
        searching->items[count++] = member;
        narrow_rows += member->task->needs.rows;
    }
    *wide_part = widest < rows ? (double)widest / (double)rows : 1;
    return NARROW_RATIO * narrow_rows <= rows ? count : 0;
}

static void step(Batch *batch)
{
    double wide_part;
    const size_t narrow_count = find_narrow(&batch->searching, &wide_part);
    const bool is_narrow = narrow_count > 0 && batch->narrow_credit > 0;
    const size_t count = is_narrow ? narrow_count : batch->searching.count;
    const double start = clock_seconds();
    runner_step(&batch->runner, batch->searching.items, count);
    const double seconds = clock_seconds() - start;
    batch->reading_credit = seconds + (batch->unread.count > 0 ? batch->reading_credit : 0);
    batch->narrow_credit =
        is_narrow ? batch->narrow_credit - seconds
                  : seconds * wide_part + (narrow_count > 0 ? batch->narrow_credit : 0);

    for (size_t i = 0; i < count; i++) {
        Generating *generating = (Generating *)batch->searching.items[i];
        Work *work = &generating->member.work;
        work->failed =
            work->failed || !generation_report(job_of(&generating->member), generating->part,
                                               work->search, &generating->report, &work->error);
    }
    sort_out(batch, &batch->searching);
}

static void take_turn(Batch *batch)
{
    while (!STAILQ_EMPTY(&batch->arrivals))
        join(batch, task_list_pop(&batch->arrivals));
    runner_drop_unwanted(&batch->runner);
    sort_out(batch, &batch->searching);
    sort_out(batch, &batch->unread);
    batch->runner.workspace.pool.serves_several = serves_several_jobs(batch);
    if (batch->unread.count == 0 || read_inputs(batch))
        step(batch);
}

static void take_turns_side_by_side(void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    Batches *all = context;
    for (Batch *batch = all->batches + begin; batch < all->batches + end; batch++)
        take_turn(batch);
}

static void deal_tasks(Batches *all)
{
    TaskList tasks = STAILQ_HEAD_INITIALIZER(tasks);
    seat_take_tasks(all->place.seat, &tasks);
    for (Task *task; (task = task_list_pop(&tasks));) {
        Batch *lightest = all->batches;
        for (Batch *batch = all->batches; batch < all->batches + all->count; batch++)
            lightest = batch->rows < lightest->rows ? batch : lightest;
        lightest->rows += task->needs.rows;
        STAILQ_INSERT_TAIL(&lightest->arrivals, task, link);
    }
}

void generation_batch_turn(void *argument)
{
    Batches *all = argument;
    deal_tasks(all);
    size_t busy_count = 0;
    Batch *busy = all->batches;
    for (Batch *batch = all->batches; batch < all->batches + all->count; batch++) {
        batch->runner.workspace.team = NULL;
        busy_count += batch->rows > 0;
        busy = batch->rows > 0 ? batch : busy;
    }
    if (busy_count > 1) {
        team_run(all->place.team, take_turns_side_by_side, all, all->count, 1);
    } else {
        busy->runner.workspace.team = all->place.team;
        take_turn(busy);
    }
}

size_t generation_batch_count(const BatchPlace *place)
{
    const Model *model = place->model;
    return model->pipeline && model->bytes <= SMALL_PIPELINE_BYTES ? team_size(place->team) : 1;
}

void *generation_batch_open(const BatchPlace *place, Error *err)
{
    const Model *model = place->model;
    const size_t count = generation_batch_count(place);
    Batches *all = mem_alloc_aligned(sizeof *all + count * sizeof(Batch), err);
    if (!all)
        return NULL;
    *all = (Batches){.place = *place, .count = count};
    for (Batch *batch = all->batches; batch < all->batches + count; batch++) {
        const Decoder *decoder = model->pipeline ? &pipeline_decoder : &transformer_decoder;
        *batch = (Batch){.runner = {place_workspace(place), decoder, model->stats}};
        batch->runner.workspace.pool.is_reserved = !model->pipeline;
        STAILQ_INIT(&batch->arrivals);
    }
    return all;
}

void generation_batch_close(void *argument)
{
    Batches *all = argument;
    for (Batch *batch = all->batches; batch < all->batches + all->count; batch++) {
        runner_free(&batch->runner);
        free(batch->unread.items);
        free(batch->searching.items);
    }
    free(all);
}
