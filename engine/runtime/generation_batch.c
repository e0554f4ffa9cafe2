/* Continuous batching. In each turn new inputs are read, and then every search that is ready takes
 * one step, whatever its width and settings.
 *
 * Large weights should be read once a step, so all of a lane's threads work on one batch. Small
 * ones stay in the cache, where a step is too short to split, so each thread has a batch. */
#include "engine/base/memory.h"
#include "engine/models/transformer_run.h"
#include "engine/runtime/generation_job.h"

enum {
    SMALL_PIPELINE_BYTES = 2 * MEBIBYTE
};

typedef struct {
    Decoding decoding; /* first, so that a Decoding pointer leads back here */
    Transcript report;
    Task *task;
    size_t part;
} Member;

typedef struct {
    alignas(CACHE_LINE) Workspace workspace;
    Decoder *decoder;
    TaskList arrivals;
    size_t rows; /* of members and arrivals */

    Member **members; /* oldest first */
    size_t member_count;
    size_t member_capacity;
    Decoding **chosen; /* to read or to step */
    size_t chosen_capacity;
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

static bool is_complete(const Decoding *decoding)
{
    return decoding->is_read && (!decoding->search || search_rows(decoding->search) == 0);
}

static bool is_leaving(const Member *member)
{
    return member->decoding.failed || task_is_stopped(member->task) ||
           is_complete(&member->decoding);
}

static bool open_member(Batch *batch, Member *member, Error *err)
{
    const GenerationJob *job = job_of(member);
    Decoding *decoding = &member->decoding;
    member->part = member->task->index - job->first_task;
    decoding->stopped = &job->job.stopped;
    decoding->work = job->works ? &job->works[member->part] : NULL;
    if (job->part_count > 0) {
        const SearchSpec spec = generation_spec(job, member->part);
        decoding->search = search_create(&spec, err);
        if (!decoding->search)
            return false;
    }
    return batch->decoder->open_state(batch->decoder, decoding, err);
}

static void finish_task(Batch *batch, Task *task, const Error *failure)
{
    batch->rows -= task->needs.rows;
    task_finish(task, failure);
}

static void join(Batch *batch, Task *task)
{
    Error err;
    const size_t count = batch->member_count + 1;
    Member *member = NULL;
    if (ARRAY_RESERVE(batch->members, batch->member_capacity, count, &err) &&
        ARRAY_RESERVE(batch->chosen, batch->chosen_capacity, count, &err))
        member = mem_alloc(1, sizeof *member, &err);
    if (!member) {
        finish_task(batch, task, &err);
        return;
    }
    batch->members[batch->member_count++] = member;
    member->task = task;
    member->decoding.failed = !open_member(batch, member, &member->decoding.error);
}

static void leave(Batch *batch, Member *member)
{
    Decoding *decoding = &member->decoding;
    const GenerationJob *job = job_of(member);
    const bool concludes = job->conclude && !decoding->failed && !task_is_stopped(member->task);
    batch->decoder->close_state(batch->decoder, decoding);
    search_free(decoding->search);
    transcript_free(&member->report);
    if (concludes)
        decoding->failed =
            !job->conclude(member->task, pool_limit(&batch->workspace.pool), &decoding->error);
    finish_task(batch, member->task, decoding->failed ? &decoding->error : NULL);
    free(member);
}

static void remove_leavers(Batch *batch)
{
    size_t kept = 0;
    for (size_t i = 0; i < batch->member_count; i++) {
        if (is_leaving(batch->members[i]))
            leave(batch, batch->members[i]);
        else
            batch->members[kept++] = batch->members[i];
    }
    batch->member_count = kept;
}

static void read_inputs(Batch *batch)
{
    size_t count = 0;
    bool stream_waits = false;
    for (size_t i = 0; i < batch->member_count; i++) {
        Member *member = batch->members[i];
        if (member->decoding.is_read)
            stream_waits |= job_of(member)->stream;
        else
            batch->chosen[count++] = &member->decoding;
    }
    if (count > 0)
        batch->decoder->read(batch->decoder, batch->chosen, count, stream_waits);
}

static void count_step(const Batch *batch, size_t count)
{
    size_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += search_rows(batch->chosen[i]->search);
    if (count > 0)
        stats_count_batch(job_of(batch->members[0])->job.model->stats, rows);
}

static void step(Batch *batch)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->member_count; i++) {
        if (batch->members[i]->decoding.is_read && !is_leaving(batch->members[i]))
            batch->chosen[count++] = &batch->members[i]->decoding;
    }
    count_step(batch, count);
    decoder_advance(batch->decoder, batch->chosen, count);
    for (size_t i = 0; i < count; i++) {
        Member *member = (Member *)batch->chosen[i];
        Decoding *decoding = &member->decoding;
        decoding->failed =
            decoding->failed || !generation_report(job_of(member), member->part, decoding->search,
                                                   &member->report, &decoding->error);
    }
}

static bool serves_several_jobs(const Batch *batch)
{
    for (size_t i = 1; i < batch->member_count; i++) {
        if (job_of(batch->members[i]) != job_of(batch->members[0]))
            return true;
    }
    return false;
}

static void take_turn(Batch *batch)
{
    while (!STAILQ_EMPTY(&batch->arrivals))
        join(batch, task_list_pop(&batch->arrivals));
    remove_leavers(batch);
    batch->workspace.pool.serves_several = serves_several_jobs(batch);
    read_inputs(batch);
    step(batch);
    remove_leavers(batch);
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
        batch->workspace.team = NULL;
        busy_count += batch->rows > 0;
        busy = batch->rows > 0 ? batch : busy;
    }
    if (busy_count > 1) {
        team_run(all->place.team, take_turns_side_by_side, all, all->count, 1);
    } else {
        busy->workspace.team = all->place.team;
        take_turn(busy);
    }
}

size_t generation_batch_count(const BatchPlace *place)
{
    const Model *model = place->model;
    return model->pipeline && model->bytes <= SMALL_PIPELINE_BYTES ? team_size(place->team) : 1;
}

static bool open_batch(const BatchPlace *place, Batch *batch, Error *err)
{
    const Model *model = place->model;
    *batch = (Batch){.workspace = place_workspace(place)};
    STAILQ_INIT(&batch->arrivals);
    if (model->pipeline) {
        batch->decoder = pipeline_decoder_open(model->pipeline, &batch->workspace, err);
    } else {
        batch->workspace.pool.is_reserved = true;
        batch->decoder =
            transformer_decoder_open(&model->generator->transformer, &batch->workspace, err);
    }
    return batch->decoder != NULL;
}

void *generation_batch_open(const BatchPlace *place, Error *err)
{
    const size_t count = generation_batch_count(place);
    Batches *all = mem_alloc_aligned(sizeof *all + count * sizeof(Batch), err);
    if (!all)
        return NULL;
    for (*all = (Batches){.place = *place}; all->count < count; all->count++) {
        if (!open_batch(place, &all->batches[all->count], err)) {
            generation_batch_close(all);
            return NULL;
        }
    }
    return all;
}

void generation_batch_close(void *argument)
{
    Batches *all = argument;
    for (Batch *batch = all->batches; batch < all->batches + all->count; batch++) {
        batch->decoder->close(batch->decoder);
        pool_trim(&batch->workspace.pool);
        free(batch->members);
        free(batch->chosen);
    }
    free(all);
}
