#include "engine/base/team.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"

/* Team.state holds the loop's number, whether helpers may still enter it, and how many are in. */
#define STATE_INSIDE UINT64_C(0xFFFF)
#define STATE_OPEN (UINT64_C(1) << 16)
#define STATE_LOOP (UINT64_C(1) << 17)

#define SPIN_SECONDS 300e-6
enum {
    SPINS_BETWEEN_YIELDS = 256,
    CLAIMED_PART = 4, /* of what is left of a share */
    MOST_GRAINS = 8,  /* in one claim */
};

typedef struct {
    alignas(CACHE_LINE) atomic_size_t next; /* of this member's share */
    size_t end;
    Team *team;
    pthread_t thread;
} Member;

struct Team {
    _Atomic uint64_t state;
    TeamWork *work;
    void *context;
    size_t grain;
    size_t size;

    alignas(CACHE_LINE) _Atomic double deadline;
    TeamInterrupt *interrupt;
    void *interrupt_context;

    alignas(CACHE_LINE) atomic_size_t sleepers;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    Member members[];
};

/* Waits a moment. Returns true on the occasions when it gave up the CPU. */
static bool relax(size_t spins)
{
    if (spins % SPINS_BETWEEN_YIELDS == 0) {
        sched_yield();
        return true;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return false;
}

static bool is_due(const Team *team)
{
    const double deadline = atomic_load_explicit(&team->deadline, memory_order_relaxed);
    return deadline < INFINITY && clock_seconds() >= deadline;
}

/* Returns false if it stopped at the deadline. A claim waits for the thread's pending stores, so
 * they are few while much is left. */
static bool do_shares(Team *team, size_t thread)
{
    for (size_t i = 0; i < team->size; i++) {
        Member *owner = &team->members[(thread + i) % team->size];
        size_t next;
        while ((next = atomic_load_explicit(&owner->next, memory_order_relaxed)) < owner->end) {
            const size_t grains = (owner->end - next) / (CLAIMED_PART * team->grain);
            const size_t count = size_min(size_max(grains, 1), MOST_GRAINS) * team->grain;
            const size_t begin =
                atomic_fetch_add_explicit(&owner->next, count, memory_order_relaxed);
            if (begin < owner->end)
                team->work(team->context, begin, size_min(begin + count, owner->end), thread);
            if (is_due(team))
                return false;
        }
    }
    return true;
}

static bool has_news(Team *team, uint64_t seen)
{
    return atomic_load(&team->state) / STATE_LOOP != seen;
}

static void await_loop(Team *team, uint64_t seen)
{
    const double deadline = clock_seconds() + SPIN_SECONDS;
    for (size_t spins = 1; !has_news(team, seen); spins++) {
        if (!relax(spins) || clock_seconds() < deadline)
            continue;
        pthread_mutex_lock(&team->lock);
        atomic_fetch_add(&team->sleepers, 1);
        while (!has_news(team, seen))
            pthread_cond_wait(&team->wake, &team->lock);
        atomic_fetch_sub(&team->sleepers, 1);
        pthread_mutex_unlock(&team->lock);
    }
}

static void *help(void *argument)
{
    Member *member = argument;
    Team *team = member->team;
    uint64_t seen = 0;
    while (!atomic_load(&team->stopping)) {
        await_loop(team, seen);
        uint64_t state = atomic_load(&team->state);
        while ((state & STATE_OPEN) &&
               !atomic_compare_exchange_weak(&team->state, &state, state + 1)) {
        }
        seen = state / STATE_LOOP;
        if (state & STATE_OPEN) {
            do_shares(team, (size_t)(member - team->members));
            atomic_fetch_sub(&team->state, 1);
        }
    }
    return NULL;
}

static void announce(Team *team, uint64_t change)
{
    atomic_fetch_add(&team->state, change);
    if (atomic_load(&team->sleepers) > 0) {
        pthread_mutex_lock(&team->lock);
        pthread_cond_broadcast(&team->wake);
        pthread_mutex_unlock(&team->lock);
    }
}

Team *team_start(size_t size, Error *err)
{
    const size_t bytes = sizeof(Team) + size * sizeof(Member);
    Team *team = mem_alloc_aligned(bytes, err);
    if (!team)
        return NULL;
    memset(team, 0, bytes);
    team->deadline = INFINITY;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->wake, NULL);

    for (team->size = 1; team->size < size; team->size++) {
        Member *member = &team->members[team->size];
        member->team = team;
        const int failure = pthread_create(&member->thread, NULL, help, member);
        if (failure) {
            team_stop(team);
            error_format(err, error_code_of(failure), "cannot start a thread: %s",
                         strerror(failure));
            return NULL;
        }
    }
    return team;
}

void team_stop(Team *team)
{
    if (!team)
        return;
    atomic_store(&team->stopping, true);
    announce(team, STATE_LOOP);
    for (size_t i = 1; i < team->size; i++)
        pthread_join(team->members[i].thread, NULL);
    pthread_cond_destroy(&team->wake);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

size_t team_size(const Team *team)
{
    return team ? team->size : 1;
}

void team_on_deadline(Team *team, TeamInterrupt *interrupt, void *context)
{
    team->interrupt = interrupt;
    team->interrupt_context = context;
}

void team_set_deadline(Team *team, double when)
{
    atomic_store_explicit(&team->deadline, when, memory_order_relaxed);
}

/* Keeps what is left of the shares from `first` on, which the interrupt's loops overwrite. */
static void interrupt_shares(Team *team, size_t first)
{
    if (first == team->size) {
        team->interrupt(team->interrupt_context);
        return;
    }
    Member *member = &team->members[first];
    const size_t next = member->next, end = member->end;
    interrupt_shares(team, first + 1);
    member->next = next;
    member->end = end;
}

/* Returns once every helper has left the loop, and says whether it is done. */
static bool open_loop(Team *team, TeamWork *work, void *context, size_t grain)
{
    team->work = work;
    team->context = context;
    team->grain = grain;
    announce(team, STATE_LOOP + STATE_OPEN);

    const bool is_done = do_shares(team, 0);
    uint64_t state = atomic_fetch_and(&team->state, ~STATE_OPEN);
    for (size_t spins = 1; state & STATE_INSIDE; spins++) {
        relax(spins);
        state = atomic_load(&team->state);
    }
    return is_done;
}

static void run_alone(Team *team, TeamWork *work, void *context, size_t items, size_t grain)
{
    const size_t most = team ? grain : items;
    for (size_t begin = 0; begin < items; begin += most) {
        work(context, begin, size_min(begin + most, items), 0);
        if (team && is_due(team))
            team->interrupt(team->interrupt_context);
    }
}

void team_run(Team *team, TeamWork *work, void *context, size_t items, size_t grain)
{
    if (items == 0)
        return;
    if (team_size(team) == 1 || items <= grain) {
        run_alone(team, work, context, items, grain);
        return;
    }
    for (size_t i = 0; i < team->size; i++) {
        Member *member = &team->members[i];
        atomic_store_explicit(&member->next, items * i / team->size, memory_order_relaxed);
        member->end = items * (i + 1) / team->size;
    }
    while (!open_loop(team, work, context, grain))
        interrupt_shares(team, 0);
}
