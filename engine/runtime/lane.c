#include "engine/runtime/lane.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"

enum {
    SEAT_SECONDS = 5, /* for which an unused seat keeps its buffers, for the next request */
    SHORT_RATIO = 4,  /* of the usual cost to a short job's, and of the usual rows to theirs */
};

static Seat *find_seat(const Lane *lane, const Model *model)
{
    Seat *seat = LIST_FIRST(&lane->seats);
    while (seat && seat->model != model)
        seat = LIST_NEXT(seat, link);
    return seat;
}

bool lane_is_running(const Lane *lane, const Model *model)
{
    const Seat *seat = find_seat(lane, model);
    return seat && seat->task_count > 0;
}

bool lane_has_room(const Lane *lane, const Job *job, size_t rows)
{
    Seat *seat = find_seat(lane, job->model);
    return !seat || seat->usual.count == 0 || seat->usual.rows + rows <= seat->rows;
}

bool lane_has_short_room(const Lane *lane, const Job *job, size_t rows)
{
    Seat *seat = find_seat(lane, job->model);
    return seat && seat->usual.count > 0 && job->cost > 0 &&
           job->cost <= seat->usual.cost / seat->usual.count / SHORT_RATIO &&
           seat->short_rows + rows <= seat->rows / SHORT_RATIO;
}

static void charge_running_seat(Lane *lane)
{
    const double now = clock_seconds();
    if (lane->running)
        lane->running->seconds += now - lane->charged_until;
    lane->charged_until = now;

    double least = INFINITY;
    for (const Seat *seat = LIST_FIRST(&lane->seats); seat; seat = LIST_NEXT(seat, link)) {
        if (seat->task_count > 0 || seat->is_in_turn)
            least = fmin(least, seat->seconds);
    }
    if (least < INFINITY)
        lane->seconds = fmax(lane->seconds, least);
}

bool lane_add_task(Lane *lane, Task *task, Error *err)
{
    Seat *seat = find_seat(lane, task->job->model);
    if (!seat) {
        seat = mem_alloc(1, sizeof *seat, err);
        if (!seat)
            return false;
        *seat = (Seat){.lane = lane,
                       .model = model_retain(task->job->model),
                       .rows = batch_rows(&lane->host, task->job->model)};
        STAILQ_INIT(&seat->new_tasks);
        LIST_INSERT_HEAD(&lane->seats, seat, link);
    }
    task->seat = seat;
    STAILQ_INSERT_TAIL(&seat->new_tasks, task, link);
    if (seat->task_count == 0 && !seat->is_in_turn) {
        /* Idle time earns no more than a first turn. */
        if (lane->running)
            charge_running_seat(lane);
        seat->seconds = fmax(seat->seconds, lane->seconds - TURN_SECONDS);
        team_set_deadline(lane->host.team, 0);
    }
    seat->task_count++;
    if (task->is_short) {
        seat->short_rows += task->needs.rows;
    } else {
        seat->usual.count++;
        seat->usual.rows += task->needs.rows;
        seat->usual.cost += task->job_cost;
    }
    lane->rows += task->needs.rows;
    pthread_cond_signal(&lane->wake);
    return true;
}

void lane_remove_task(Task *task)
{
    Seat *seat = task->seat;
    seat->task_count--;
    if (task->is_short) {
        seat->short_rows -= task->needs.rows;
    } else {
        seat->usual.count--;
        seat->usual.rows -= task->needs.rows;
        seat->usual.cost -= task->job_cost;
    }
    seat->lane->rows -= task->needs.rows;
}

void lane_evict(Lane *lane, const Model *model)
{
    Seat *seat = find_seat(lane, model);
    if (!seat)
        return;
    seat->is_evicted = true;
    pthread_cond_signal(&lane->wake);
}

static void run_batch(const BatchHost *host, Seat *seat, TaskList *arrivals)
{
    Error err;
    if (!seat->batch)
        seat->batch = batch_open(host, seat->model, &err);
    if (seat->batch)
        batch_take_turn(seat->batch, arrivals);
    for (Task *task; (task = task_list_pop(arrivals));) {
        job_stop(task->job, &err);
        host->finish(task);
    }
}

/* Of the seats that wait, and whose last turn was at most `longest`, the one with the least time.
 */
static Seat *neediest_seat(const Lane *lane, double longest)
{
    Seat *best = NULL;
    for (Seat *seat = LIST_FIRST(&lane->seats); seat; seat = LIST_NEXT(seat, link)) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow LIST_REMOVE to the head
        const bool waits = seat->task_count > 0 && !seat->is_in_turn;
        if (waits && seat->turn_length <= longest && (!best || seat->seconds < best->seconds))
            best = seat;
    }
    return best;
}

static void set_deadline(Lane *lane)
{
    const bool is_shared = neediest_seat(lane, INFINITY) != NULL;
    team_set_deadline(lane->host.team, is_shared ? lane->charged_until + TURN_SECONDS : INFINITY);
}

/* Lets go of the lock meanwhile. */
static void take_turn(Lane *lane, Seat *seat)
{
    Seat *interrupted = lane->running;
    charge_running_seat(lane);
    lane->running = seat;
    seat->is_in_turn = true;
    seat->turn_began = seat->seconds;
    set_deadline(lane);
    TaskList arrivals = STAILQ_HEAD_INITIALIZER(arrivals);
    STAILQ_CONCAT(&arrivals, &seat->new_tasks);

    pthread_mutex_unlock(lane->lock);
    run_batch(&lane->host, seat, &arrivals);
    pthread_mutex_lock(lane->lock);

    charge_running_seat(lane);
    lane->running = interrupted;
    seat->is_in_turn = false;
    seat->turn_length = seat->seconds - seat->turn_began;
    seat->last_turn = lane->charged_until;
}

/* A step, or even one node, can outlast another model's whole request, so seats that are owed time
 * take their turns in the midst of it. They cannot be interrupted for it in turn, and so only those
 * with shorter turns do. */
static void interrupt_turn(void *context)
{
    Lane *lane = context;
    pthread_mutex_lock(lane->lock);
    charge_running_seat(lane);
    const Seat *running = lane->running;
    const double longest = fmax(running->turn_length, running->seconds - running->turn_began);
    for (Seat *seat; (seat = neediest_seat(lane, longest)) && seat->seconds < running->seconds;)
        take_turn(lane, seat);
    set_deadline(lane);
    pthread_mutex_unlock(lane->lock);
}

static void close_seat(Seat *seat)
{
    batch_close(seat->batch);
    budget_trim(seat->lane->host.budget);
    model_release(seat->model);
    free(seat);
}

/* Lets go of the lock meanwhile. Seats are removed only here. */
static void close_unused_seats(Lane *lane)
{
    const double expiry = clock_seconds() - SEAT_SECONDS;
    for (Seat *seat = LIST_FIRST(&lane->seats), *next; seat; seat = next) {
        next = LIST_NEXT(seat, link);
        const bool is_kept = !lane->stopping && !seat->is_evicted && seat->last_turn > expiry;
        if (seat->task_count > 0 || is_kept)
            continue;
        LIST_REMOVE(seat, link);
        pthread_mutex_unlock(lane->lock);
        close_seat(seat);
        pthread_mutex_lock(lane->lock);
        lane->admit(lane->scheduler);
    }
}

static void sleep_until_needed(Lane *lane)
{
    struct timespec later;
    clock_gettime(CLOCK_REALTIME, &later);
    later.tv_sec += SEAT_SECONDS;
    if (!LIST_EMPTY(&lane->seats))
        pthread_cond_timedwait(&lane->wake, lane->lock, &later);
    else
        pthread_cond_wait(&lane->wake, lane->lock);
}

static void *run(void *argument)
{
    Lane *lane = argument;
    pthread_mutex_lock(lane->lock);
    while (!lane->stopping || !LIST_EMPTY(&lane->seats)) {
        Seat *seat = neediest_seat(lane, INFINITY);
        if (seat)
            take_turn(lane, seat);
        else if (!lane->stopping)
            sleep_until_needed(lane);
        close_unused_seats(lane);
    }
    pthread_mutex_unlock(lane->lock);
    return NULL;
}

bool lane_start(Lane *lane, size_t threads, Error *err)
{
    lane->host.team = team_start(threads, err);
    if (!lane->host.team)
        return false;
    team_on_deadline(lane->host.team, interrupt_turn, lane);
    pthread_cond_init(&lane->wake, NULL);
    const int failure = pthread_create(&lane->thread, NULL, run, lane);
    if (!failure)
        return true;
    pthread_cond_destroy(&lane->wake);
    team_stop(lane->host.team);
    return error_set(err, ERR_SYSTEM, "cannot start a thread: %s", strerror(failure));
}

void lane_stop(Lane *lane)
{
    pthread_mutex_lock(lane->lock);
    lane->stopping = true;
    pthread_cond_signal(&lane->wake);
    pthread_mutex_unlock(lane->lock);
    pthread_join(lane->thread, NULL);
    pthread_cond_destroy(&lane->wake);
    team_stop(lane->host.team);
}
