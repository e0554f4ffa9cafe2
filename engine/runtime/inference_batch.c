/* Runs a tensor model's requests on one lane. Quick runs go side by side, one to a thread; others
 * get the whole team, and pause between nodes when their turn is up. Where the model allows it, a
 * run is several requests joined along axis 0. */
#include <math.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/graph/executor.h"
#include "engine/runtime/inference_job.h"

#define QUICK_SECONDS 0.5e-3
/* Less than a request costs the event loop, which needs a core too. */
#define TINY_SECONDS 10e-6
#define PATIENCE_SECONDS 0.1 /* after which another run may start beside a slow one */

typedef struct {
    Workspace workspace;
    Execution *execution;
    TaskList tasks; /* of the run in progress, if any */
    size_t rows;
    bool is_joined;
    Tensor *joined_inputs; /* with data from the pool */
    double seconds;        /* that the latest run has taken */
} Runner;

typedef struct {
    BatchPlace place;
    const Graph *graph;
    pthread_mutex_t lock; /* on `waiting` */
    TaskList waiting;
    _Atomic double run_seconds; /* of the latest run */
    double turn_end;
    size_t runner_count;
    Runner runners[]; /* the last is for short tasks, which so never wait for a long run */
} Batch;

static InferenceJob *job_of(const Task *task)
{
    return (InferenceJob *)task->job;
}

static bool is_running(const Runner *runner)
{
    return !STAILQ_EMPTY(&runner->tasks);
}

static bool can_join(const Batch *batch, const Runner *runner, const InferenceJob *job)
{
    const InferenceJob *first = job_of(STAILQ_FIRST(&runner->tasks));
    if (first->rows == 0 || job->rows == 0 || batch->graph->mixes_rows ||
        runner->rows + job->rows > batch->place.model->max_batch_size)
        return false;
    for (size_t i = 0; i < batch->graph->inputs.count; i++) {
        Shape shape = job->inputs[i].shape;
        shape.dims[0] = (int64_t)first->rows;
        if (!shape_equal(&shape, &first->inputs[i].shape))
            return false;
    }
    return true;
}

static bool is_for_short_tasks(const Batch *batch, const Runner *runner)
{
    return runner == &batch->runners[batch->runner_count - 1];
}

/* Takes the oldest waiting task of the runner's kind, and those that can join it. */
static void take_tasks(Batch *batch, Runner *runner)
{
    TaskList left = STAILQ_HEAD_INITIALIZER(left);
    runner->rows = 0;
    runner->is_joined = false;
    pthread_mutex_lock(&batch->lock);
    for (Task *task; (task = task_list_pop(&batch->waiting));) {
        if (is_running(runner) ? !can_join(batch, runner, job_of(task))
                               : task->is_short != is_for_short_tasks(batch, runner)) {
            STAILQ_INSERT_TAIL(&left, task, link);
            continue;
        }
        runner->is_joined = is_running(runner);
        runner->rows += job_of(task)->rows;
        STAILQ_INSERT_TAIL(&runner->tasks, task, link);
    }
    STAILQ_CONCAT(&batch->waiting, &left);
    pthread_mutex_unlock(&batch->lock);
}

static bool start_run(const Batch *batch, Runner *runner, Error *err)
{
    const Tensor *first = job_of(STAILQ_FIRST(&runner->tasks))->inputs;
    runner->seconds = 0;
    stats_count_batch(batch->place.model->stats, size_max(runner->rows, 1));
    for (size_t i = 0; runner->is_joined && i < batch->graph->inputs.count; i++) {
        Tensor *joined = &runner->joined_inputs[i];
        tensor_describe(joined, first[i].dtype, &first[i].shape);
        joined->shape.dims[0] = (int64_t)runner->rows;
        char *data = joined->data = pool_take(&runner->workspace.pool, tensor_bytes(joined), err);
        if (!data)
            return false;
        const Task *task;
        STAILQ_FOREACH (task, &runner->tasks, link) {
            const Tensor *input = &job_of(task)->inputs[i];
            data = mempcpy(data, input->data, tensor_bytes(input));
        }
    }
    execution_start(runner->execution, runner->is_joined ? runner->joined_inputs : first, NULL);
    return !runner->is_joined || execution_join(runner->execution, runner->rows, err);
}

/* Copies a job's outputs, which start at `first_row` of a joined run's. */
static bool copy_outputs(const Batch *batch, const Runner *runner, InferenceJob *job,
                         size_t first_row, Error *err)
{
    for (size_t i = 0; i < batch->graph->outputs.count; i++) {
        Tensor part = *execution_output(runner->execution, i);
        if (runner->is_joined) {
            part.data = (char *)part.data + first_row * (tensor_bytes(&part) / runner->rows);
            part.shape.dims[0] = (int64_t)job->rows;
        }
        if (!job_keep(&job->job, tensor_clone_bytes(&part), err) ||
            !tensor_clone(&part, &job->outputs[i], err))
            return false;
    }
    return true;
}

static bool outputs_keep_rows(const Batch *batch, const Runner *runner)
{
    for (size_t i = 0; i < batch->graph->outputs.count; i++) {
        const Shape *shape = &execution_output(runner->execution, i)->shape;
        if (shape->rank == 0 || (size_t)shape->dims[0] != runner->rows)
            return false;
    }
    return true;
}

/* One request's bad data must not fail another, so those of a failed join go again, each alone. */
static void retry_alone(Batch *batch, Runner *runner)
{
    const Task *task;
    STAILQ_FOREACH (task, &runner->tasks, link)
        job_of(task)->rows = 0;
    pthread_mutex_lock(&batch->lock);
    STAILQ_CONCAT(&runner->tasks, &batch->waiting);
    STAILQ_CONCAT(&batch->waiting, &runner->tasks);
    pthread_mutex_unlock(&batch->lock);
}

/* The run's memory goes back before its tasks finish, so that the next ones find it. */
static void end_run(Batch *batch, Runner *runner, const Error *failure)
{
    if (runner->is_joined && (failure || !outputs_keep_rows(batch, runner)))
        retry_alone(batch, runner);
    size_t row = 0;
    const Task *task;
    STAILQ_FOREACH (task, &runner->tasks, link) {
        Error err;
        if (!failure && !task_is_stopped(task) &&
            !copy_outputs(batch, runner, job_of(task), row, &err))
            job_stop(task->job, &err);
        row += job_of(task)->rows;
    }
    execution_end(runner->execution);
    for (size_t i = 0; i < batch->graph->inputs.count; i++) {
        pool_give(&runner->workspace.pool, runner->joined_inputs[i].data);
        runner->joined_inputs[i].data = NULL;
    }
    while (is_running(runner))
        task_finish(task_list_pop(&runner->tasks), failure);
}

static bool is_wanted(const Runner *runner)
{
    const Task *task;
    STAILQ_FOREACH (task, &runner->tasks, link) {
        if (!task_is_stopped(task))
            return true;
    }
    return false;
}

/* Goes on with a run until it or the turn ends. At least one node runs. */
static void continue_run(Batch *batch, Runner *runner)
{
    Error err;
    const double start = clock_seconds();
    double now = start;
    bool ok = true;
    while (ok && !execution_is_done(runner->execution) && (now == start || now < batch->turn_end)) {
        ok = is_wanted(runner) ? execution_step(runner->execution, &err)
                               : error_set(&err, ERR_CANCELLED, "nobody waits for the answer");
        now = clock_seconds();
    }
    runner->seconds += now - start;
    const bool is_over = !ok || execution_is_done(runner->execution);
    if (is_over || runner->seconds > QUICK_SECONDS)
        atomic_store(&batch->run_seconds, runner->seconds);
    if (is_over)
        end_run(batch, runner, ok ? NULL : &err);
}

/* Returns false when there was nothing to do. */
static bool drive(Batch *batch, Runner *runner, Team *team)
{
    runner->workspace.team = team;
    if (!is_running(runner)) {
        Error err;
        take_tasks(batch, runner);
        if (!is_running(runner))
            return false;
        if (!start_run(batch, runner, &err)) {
            end_run(batch, runner, &err);
            return true;
        }
    }
    continue_run(batch, runner);
    return true;
}

static void drive_side_by_side(void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    Batch *batch = context;
    for (size_t i = begin; i < end; i++) {
        while (drive(batch, &batch->runners[i], NULL) && clock_seconds() < batch->turn_end) {
        }
    }
}

static void drive_with_team(Batch *batch)
{
    bool may_start = true;
    for (size_t i = 0; i < batch->runner_count; i++)
        may_start &=
            !is_running(&batch->runners[i]) || batch->runners[i].seconds > PATIENCE_SECONDS;
    for (Runner *runner = batch->runners; runner < batch->runners + batch->runner_count; runner++) {
        if (!is_running(runner) && !may_start && !is_for_short_tasks(batch, runner))
            continue;
        may_start &= is_running(runner);
        batch->turn_end = clock_seconds() + TURN_SECONDS;
        drive(batch, runner, batch->place.team);
    }
}

/* Requests that were cancelled while they waited. */
static void drop_stopped(Batch *batch)
{
    TaskList tasks = STAILQ_HEAD_INITIALIZER(tasks);
    STAILQ_CONCAT(&tasks, &batch->waiting);
    for (Task *task; (task = task_list_pop(&tasks));) {
        if (task_is_stopped(task))
            task_finish(task, NULL);
        else
            STAILQ_INSERT_TAIL(&batch->waiting, task, link);
    }
}

void inference_batch_turn(void *argument)
{
    Batch *batch = argument;
    seat_take_tasks(batch->place.seat, &batch->waiting);
    drop_stopped(batch);

    const Task *first = STAILQ_FIRST(&batch->waiting);
    const bool several_runs = first && STAILQ_NEXT(first, link) && job_of(first)->rows == 0;
    const double seconds = atomic_load(&batch->run_seconds);
    if (several_runs && seconds <= QUICK_SECONDS) {
        batch->turn_end = clock_seconds() + TURN_SECONDS;
        Team *team = seconds > TINY_SECONDS ? batch->place.team : NULL;
        team_run(team, drive_side_by_side, batch, batch->runner_count - 1, 1);
        drive(batch, &batch->runners[batch->runner_count - 1], NULL);
    } else {
        drive_with_team(batch);
    }
}

void *inference_batch_open(const BatchPlace *place, Error *err)
{
    const size_t count = inference_runner_count(place) + 1;
    Batch *batch = mem_alloc(1, sizeof *batch + count * sizeof(Runner), err);
    if (!batch)
        return NULL;
    batch->place = *place;
    batch->run_seconds = INFINITY;
    batch->graph = place->model->graph;
    pthread_mutex_init(&batch->lock, NULL);
    STAILQ_INIT(&batch->waiting);

    while (batch->runner_count < count) {
        Runner *runner = &batch->runners[batch->runner_count++];
        STAILQ_INIT(&runner->tasks);
        runner->workspace = place_workspace(place);
        runner->execution = execution_create(batch->graph, &runner->workspace, err);
        runner->joined_inputs = mem_alloc(batch->graph->inputs.count, sizeof(Tensor), err);
        if (!runner->execution || !runner->joined_inputs) {
            inference_batch_close(batch);
            return NULL;
        }
    }
    return batch;
}

void inference_batch_close(void *argument)
{
    Batch *batch = argument;
    for (Runner *runner = batch->runners; runner < batch->runners + batch->runner_count; runner++) {
        execution_free(runner->execution);
        pool_trim(&runner->workspace.pool);
        free(runner->joined_inputs);
    }
    pthread_mutex_destroy(&batch->lock);
    free(batch);
}
