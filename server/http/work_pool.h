/* Shares libuv's threads among the bodies and replies that are too large for the loop. Work is
 * sorted by size, and each size can always have a thread, so small work never waits for large.
 * Every function here runs on the loop's thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>
#include <uv.h>

enum {
    SIZE_CLASSES = 5, /* up to 64 KiB, 256 KiB, 1 MiB and 4 MiB, and the rest */
    SHARED_THREADS = 4,
};

typedef struct PoolWork PoolWork;

typedef struct {
    TAILQ_HEAD(, PoolWork) waiting;
    size_t running;
} SizeClass;

typedef struct {
    uv_loop_t *loop;
    SizeClass classes[SIZE_CLASSES];
    size_t running;
    uv_work_t first_request;
} WorkPool;

struct PoolWork {
    void (*run)(void *context);  /* on one of libuv's threads */
    void (*done)(void *context); /* afterwards, on the loop's */
    void *context;

    WorkPool *pool;
    SizeClass *size_class;
    bool is_waiting;
    uv_work_t request;
    TAILQ_ENTRY(PoolWork) link;
};

/* It sets an environment variable, so call it before any thread that reads them starts. */
void work_pool_open(WorkPool *pool, uv_loop_t *loop);

void work_pool_submit(WorkPool *pool, PoolWork *work, size_t bytes);

/* Gives true if the work had not started. Neither of its functions is then called. */
bool work_pool_withdraw(PoolWork *work);
