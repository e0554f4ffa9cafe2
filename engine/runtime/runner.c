#include "engine/runtime/runner.h"

#include <math.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"

#define PATIENCE_SECONDS 0.1 /* after which another run may start beside a slow one */
#define PASSING_SIZE                                                                               \
    (2.0 / 3)               /* of the inputs of runs under way, below which another passes them */
#define FULL_RUN (1 + 1e-9) /* with room for the rounding of fills */

enum {
    SCORES_PER_CALL = 2048 /* enough to pay for handing them to a thread */
};

/* An execution of one graph, which is kept for run after run. */
struct Lease {
    Run run; /* under way while it has members */
    size_t capacity;
    size_t unread;  /* the most of any member */
    double seconds; /* on the runner's count */
    double began;   /* its `seconds` then */
    Lease *next;
};

static const Decoder *decoder_of(const Runner *runner)
{
    return runner->model->kind->decoder;
}

static Task *task_of(Work *work)
{
    return (Task *)work;
}

/* An idle one, with room for `count` members. */
static Lease *find_lease(Runner *runner, const Graph *graph, size_t count, Error *err)
{
    Lease **link = &runner->leases;
    while (*link && ((*link)->run.graph != graph || (*link)->run.count > 0))
        link = &(*link)->next;
    if (!*link && !(*link = mem_alloc(1, sizeof **link, err)))
        return NULL;
    Run *run = &(*link)->run;
    run->workspace = &runner->workspace;
    run->graph = graph;
    if (!run->execution)
        run->execution = execution_create(graph, run->workspace, err);
    const bool ok = run->execution && ARRAY_RESERVE(run->members, (*link)->capacity, count, err);
    return ok ? *link : NULL;
}

static bool is_waiting(const Task *member)
{
    return !member->is_running && !member->has_stepped && !task_is_stopped(member);
}

static bool can_join(const Runner *runner, const Task *first, const Task *other)
{
    return other->work.next.graph == first->work.next.graph && !first->is_lone && !other->is_lone &&
           (!decoder_of(runner)->can_join ||
            decoder_of(runner)->can_join(&first->work, &other->work));
}

/* The run's memory goes back before its tasks finish, so that the next ones find it. */
static void release_run(Run *run)
{
    execution_end(run->execution);
    pool_give(&run->workspace->pool, run->scratch);
    run->scratch = NULL;
    while (run->count > 0)
        task_of(run->members[--run->count])->is_running = false;
}

/* One request's bad data must not fail another, so those of a failed join go again, each alone. */
static void fail_run(const Runner *runner, Run *run, Error *err)
{
    const NextRun *next = &run->members[0]->next;
    const bool retries = run->count > 1 && decoder_of(runner)->can_join;
    if (next->label)
        error_format_prefix(err, "%s", next->label);
    for (size_t i = 0; i < run->count; i++) {
        if (retries)
            task_of(run->members[i])->is_lone = true;
        else
            job_stop(task_of(run->members[i])->job, err);
    }
    release_run(run);
}

/* Begins a run for candidates[0], and as many of the rest as can join it. NULL if that failed. */
static Lease *begin_run(Runner *runner, Task *const *candidates, size_t count)
{
    Error err;
    Task *first = candidates[0];
    Lease *lease = find_lease(runner, first->work.next.graph, count, &err);
    if (!lease) {
        job_stop(first->job, &err);
        return NULL;
    }
    Run *run = &lease->run;
    lease->unread = 0;
    double fill = 0;
    size_t rows = 0;
    for (size_t i = 0; i < count && fill < 1; i++) {
        Task *member = candidates[i];
        const NextRun *next = &member->work.next;
        if (i > 0 && !(is_waiting(member) && fill + next->fill <= FULL_RUN &&
                       can_join(runner, first, member)))
            continue;
        member->is_running = true;
        run->members[run->count++] = &member->work;
        lease->unread = size_max(lease->unread, next->unread);
        fill += next->fill;
        rows += member->needs.rows;
    }
    if (!runner->model->searches)
        stats_count_batch(runner->model->stats, rows);
    if (decoder_of(runner)->begin_run(run, &err))
        return lease;
    fail_run(runner, run, &err);
    return NULL;
}

typedef struct {
    const Run *run;
    size_t vocabulary;
    char *scratch;
    size_t scratch_stride;
} Scoring;

static void score_rows(void *context, size_t begin, size_t end, size_t thread)
{
    const Scoring *scoring = context;
    const Run *run = scoring->run;
    const Kernels *kernels = run->workspace->kernels;
    void *scratch = scoring->scratch + thread * scoring->scratch_stride;
    Work *const *owner = run->members;
    size_t first_row = 0;
    for (size_t row = begin; row < end; row++) {
        for (; row - first_row >= search_rows((*owner)->search); owner++)
            first_row += search_rows((*owner)->search);
        float *logits = run->scores + row * scoring->vocabulary;
        if (run->screen) {
            const float *x = run->screened + row * run->screen->table.depth;
            search_score_screened((*owner)->search, row - first_row, kernels,
                                  (ScreenedRow){run->screen, x, logits}, scratch);
        } else {
            search_score((*owner)->search, row - first_row, kernels, logits, scratch);
        }
    }
}

/* Gives each search its rows of a step's scores. */
static bool score(const Runner *runner, const Run *run, Error *err)
{
    Workspace *workspace = run->workspace;
    Scoring scoring = {.run = run, .vocabulary = search_spec(run->members[0]->search)->vocabulary};
    size_t rows = 0;
    for (size_t i = 0; i < run->count; i++) {
        const Search *search = run->members[i]->search;
        const size_t bytes = round_up(search_scratch_bytes(search), CACHE_LINE);
        scoring.scratch_stride = size_max(scoring.scratch_stride, bytes);
        rows += search_rows(search);
    }
    scoring.scratch_stride += run->screen ? estimates_bytes(run->screen) : 0;
    scoring.scratch =
        pool_take(&workspace->pool, team_size(workspace->team) * scoring.scratch_stride, err);
    if (!scoring.scratch)
        return false;
    team_run(workspace->team, score_rows, &scoring, rows,
             divide_up(SCORES_PER_CALL, scoring.vocabulary));
    pool_give(&workspace->pool, scoring.scratch);
    stats_count_batch(runner->model->stats, rows);
    return true;
}

static void end_run(Runner *runner, Run *run, bool ok, Error *err)
{
    const bool is_step = run->members[0]->next.is_step;
    if (!ok || !decoder_of(runner)->end_run(run, err) || (is_step && !score(runner, run, err))) {
        fail_run(runner, run, err);
        return;
    }
    for (size_t i = 0; i < run->count; i++) {
        Work *work = run->members[i];
        task_of(work)->is_lone = false;
        task_of(work)->has_stepped = is_step;
        if ((is_step && !search_advance(work->search, err)) ||
            !decoder_of(runner)->take_outputs(run, work, err))
            job_stop(task_of(work)->job, err);
    }
    release_run(run);
}

/* Inputs are read one run at a time, but a smaller one does not wait for a larger. Where the size
 * does not show how much work a run is, a few more may start beside slow ones. */
static void start_reading(Runner *runner, Task *const *unread, size_t count)
{
    double passing_size = INFINITY;
    size_t under_way = 0;
    bool are_slow = !runner->model->kind->reserves_memory;
    for (const Lease *lease = runner->leases; lease; lease = lease->next) {
        if (lease->run.count == 0)
            continue;
        are_slow &= lease->seconds - lease->began > PATIENCE_SECONDS;
        passing_size = fmin(passing_size, PASSING_SIZE * (double)lease->unread);
        under_way++;
    }
    if (are_slow && under_way < size_max(team_size(runner->workspace.team), 2))
        passing_size = INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (!is_waiting(unread[i]) || (double)unread[i]->work.next.unread >= passing_size)
            continue;
        Lease *lease = begin_run(runner, unread + i, count - i);
        if (lease)
            lease->began = lease->seconds = fmax(lease->seconds, runner->seconds - TURN_SECONDS);
        return;
    }
}

static bool is_wanted(const Run *run)
{
    for (size_t i = 0; i < run->count; i++) {
        if (!task_is_stopped(task_of(run->members[i])))
            return true;
    }
    return false;
}

void runner_drop_unwanted(Runner *runner)
{
    for (Lease *lease = runner->leases; lease; lease = lease->next) {
        if (lease->run.count > 0 && !is_wanted(&lease->run))
            release_run(&lease->run);
    }
}

/* The run that has had the least time. */
static Lease *neediest_lease(const Runner *runner)
{
    Lease *best = NULL;
    for (Lease *lease = runner->leases; lease; lease = lease->next) {
        if (lease->run.count > 0 && (!best || lease->seconds < best->seconds))
            best = lease;
    }
    return best;
}

static bool runs_several_jobs(const Runner *runner, const Lease *current)
{
    for (const Lease *lease = runner->leases; lease; lease = lease->next) {
        for (size_t i = 0; i < lease->run.count; i++) {
            if (task_of(lease->run.members[i])->job != task_of(current->run.members[0])->job)
                return true;
        }
    }
    return false;
}

void runner_read(Runner *runner, Task *const *unread, size_t count, double until)
{
    const double start = clock_seconds();
    start_reading(runner, unread, count);
    Lease *lease = neediest_lease(runner);
    if (!lease)
        return;
    runner->seconds = fmax(runner->seconds, lease->seconds);
    runner->workspace.pool.serves_several |= runs_several_jobs(runner, lease);

    Error err;
    Execution *execution = lease->run.execution;
    bool ok = true;
    double now = start;
    while (ok && !execution_is_done(execution) && (now == start || now < until)) {
        ok = execution_step(execution, &err);
        now = clock_seconds();
    }
    lease->seconds += now - start;
    runner->latest_seconds = lease->seconds - lease->began;
    if (!ok || execution_is_done(execution))
        end_run(runner, &lease->run, ok, &err);
}

void runner_step(Runner *runner, Task *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        members[i]->has_stepped = false;
    for (size_t i = 0; i < count; i++) {
        while (is_waiting(members[i])) {
            Error err;
            Lease *lease = begin_run(runner, members + i, count - i);
            if (lease)
                end_run(runner, &lease->run, execution_finish(lease->run.execution, &err), &err);
        }
    }
}

void runner_free(Runner *runner)
{
    for (Lease *lease = runner->leases, *next; lease; lease = next) {
        next = lease->next;
        execution_free(lease->run.execution);
        free(lease->run.members);
        free(lease);
    }
    pool_trim(&runner->workspace.pool);
}
