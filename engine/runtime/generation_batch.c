/* Continuous batching. In each turn new inputs are read, and then every search that is ready takes
 * one step, whatever its width and settings. */
#include "engine/base/memory.h"
#include "engine/models/transformer_run.h"
#include "engine/runtime/generation_job.h"

enum {
    SHORT_INPUT_ROWS = 128, /* up to this, reading an input costs about as much as a step or two */
    PASS_ROWS = 256,        /* of short inputs that are read together in one turn */
    NODES_PER_TURN = 32,    /* of a long input, while no stream waits for its next step */
};

typedef struct {
    Decoding decoding; /* first, so that a Decoding pointer leads back here */
    TransformerState state;
    PartReport report;
    Task *task;
} Member;

typedef struct {
    Seat *seat;
    const Transformer *model;
    Workspace workspace;
    TransformerDecoder decoder;
    TransformerPass short_pass;
    TransformerPass long_pass;
    Member *long_reader; /* whose input the long pass is part way through */

    Member **members; /* oldest first */
    size_t member_count;
    size_t member_capacity;
    Decoding **chosen; /* for one pass or step */
    size_t chosen_capacity;
} Batch;

static GenerationJob *job_of(const Member *member)
{
    return (GenerationJob *)member->task->job;
}

static bool is_leaving(const Member *member)
{
    return member->decoding.failed || task_is_stopped(member->task) ||
           search_rows(member->decoding.search) == 0;
}

static void fail(Member *member, const Error *err)
{
    member->decoding.failed = true;
    member->decoding.error = *err;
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
        task_finish(task, &err);
        return;
    }
    batch->members[batch->member_count++] = member;
    member->task = task;

    const SearchSpec spec = generation_spec(job_of(member), task->index);
    member->decoding.state = &member->state;
    member->decoding.search = search_create(&spec, &err);
    if (!member->decoding.search ||
        !transformer_state_open(&member->state, batch->model, &spec, &batch->workspace.pool, &err))
        fail(member, &err);
}

static void leave(Batch *batch, Member *member)
{
    if (member == batch->long_reader) {
        execution_end(batch->long_pass.execution);
        batch->long_reader = NULL;
    }
    transformer_state_close(&member->state);
    search_free(member->decoding.search);
    text_stream_close(member->report.text);
    task_finish(member->task, member->decoding.failed ? &member->decoding.error : NULL);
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

static size_t unread_rows(const Batch *batch, const Member *member)
{
    return member == batch->long_reader ? 0 : transformer_unread_rows(&member->state, batch->model);
}

static bool can_step(const Batch *batch, const Member *member)
{
    return member != batch->long_reader && unread_rows(batch, member) == 0 && !is_leaving(member);
}

/* An input that is part way through is long, even if little of it is left. */
static bool is_short(const Member *member)
{
    return member->state.cache.capacity.shared_tokens <= SHORT_INPUT_ROWS;
}

static void read_short_inputs(Batch *batch)
{
    size_t count = 0;
    size_t total_rows = 0;
    for (size_t i = 0; i < batch->member_count; i++) {
        Member *member = batch->members[i];
        const size_t rows = unread_rows(batch, member);
        if (rows == 0 || !is_short(member))
            continue;
        total_rows += rows;
        if (total_rows > PASS_ROWS)
            break;
        batch->chosen[count++] = &member->decoding;
    }

    Error err;
    TransformerPass *pass = &batch->short_pass;
    if (count == 0 || (transformer_start_reading(pass, batch->chosen, count, &err) &&
                       execution_finish(pass->execution, &err)))
        return;
    execution_end(pass->execution);
    for (size_t i = 0; i < count; i++)
        fail((Member *)batch->chosen[i], &err);
}

static bool has_running_stream(const Batch *batch)
{
    for (size_t i = 0; i < batch->member_count; i++) {
        if (job_of(batch->members[i])->stream && can_step(batch, batch->members[i]))
            return true;
    }
    return false;
}

static Member *next_long_input(const Batch *batch)
{
    for (size_t i = 0; i < batch->member_count; i++) {
        if (!is_short(batch->members[i]) && unread_rows(batch, batch->members[i]) > 0)
            return batch->members[i];
    }
    return NULL;
}

/* Long inputs are read one at a time, and a running stream waits for only one of their nodes. */
static void read_long_input(Batch *batch)
{
    Member *member = batch->long_reader ? batch->long_reader : next_long_input(batch);
    if (!member)
        return;
    Error err;
    Execution *execution = batch->long_pass.execution;
    Decoding *decoding = &member->decoding;
    bool ok =
        batch->long_reader || transformer_start_reading(&batch->long_pass, &decoding, 1, &err);
    batch->long_reader = member;

    size_t nodes = has_running_stream(batch) ? 1 : NODES_PER_TURN;
    while (ok && nodes-- > 0 && !execution_is_done(execution) && !task_is_stopped(member->task))
        ok = execution_step(execution, &err);
    if (!ok)
        fail(member, &err);
    else if (execution_is_done(execution))
        batch->long_reader = NULL;
}

static void step(Batch *batch)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->member_count; i++) {
        if (can_step(batch, batch->members[i]))
            batch->chosen[count++] = &batch->members[i]->decoding;
    }
    if (count == 0)
        return;
    decoder_advance(&batch->decoder.decoder, batch->chosen, count, &batch->workspace);
    for (size_t i = 0; i < count; i++) {
        Member *member = (Member *)batch->chosen[i];
        Decoding *decoding = &member->decoding;
        decoding->failed = decoding->failed ||
                           !generation_report(job_of(member), member->task->index, decoding->search,
                                              &member->report, &decoding->error);
    }
}

void generation_batch_turn(void *argument)
{
    Batch *batch = argument;
    TaskList tasks = STAILQ_HEAD_INITIALIZER(tasks);
    seat_take_tasks(batch->seat, &tasks);
    while (!STAILQ_EMPTY(&tasks))
        join(batch, task_list_pop(&tasks));
    remove_leavers(batch);

    read_short_inputs(batch);
    read_long_input(batch);
    step(batch);
    remove_leavers(batch);
}

void *generation_batch_open(const BatchPlace *place, Error *err)
{
    Batch *batch = mem_alloc(1, sizeof *batch, err);
    if (!batch)
        return NULL;
    const Transformer *model = &place->model->generator->transformer;
    Workspace *workspace = &batch->workspace;
    batch->seat = place->seat;
    batch->model = model;
    *workspace = (Workspace){.kernels = place->options->kernels, .team = place->team};
    if (transformer_decoder_open(&batch->decoder, model, workspace, err) &&
        transformer_pass_open(&batch->short_pass, model, model->reader, workspace, err) &&
        transformer_pass_open(&batch->long_pass, model, model->reader, workspace, err))
        return batch;
    generation_batch_close(batch);
    return NULL;
}

void generation_batch_close(void *argument)
{
    Batch *batch = argument;
    transformer_pass_close(&batch->decoder.pass);
    transformer_pass_close(&batch->short_pass);
    transformer_pass_close(&batch->long_pass);
    pool_trim(&batch->workspace.pool);
    free(batch->members);
    free(batch->chosen);
    free(batch);
}
