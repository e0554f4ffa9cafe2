#include "server/http/work_pool.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SMALLEST_CLASS_BYTES = 64 * 1024,
    CLASS_RATIO = 4,
};

static void do_nothing(uv_work_t *request)
{
    (void)request;
}

void work_pool_open(WorkPool *pool, uv_loop_t *loop)
{
    *pool = (WorkPool){.loop = loop};
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        TAILQ_INIT(&pool->classes[i].waiting);

    /* Enough that nothing waits inside libuv: one class has the shared threads, and each other one
     * its own. */
    char threads[8];
    snprintf(threads, sizeof threads, "%d", SHARED_THREADS + SIZE_CLASSES - 1);
    setenv("UV_THREADPOOL_SIZE", threads, true);
    /* libuv starts its threads when it first has work, and aborts if it cannot: better now. */
    uv_queue_work(loop, &pool->first_request, do_nothing, NULL);
}

static void run_work(uv_work_t *request)
{
    const PoolWork *work = request->data;
    work->run(work->context);
}

static void after_work(uv_work_t *request, int status);

static void start_waiting_work(WorkPool *pool)
{
    for (SizeClass *size_class = pool->classes; size_class < pool->classes + SIZE_CLASSES;
         size_class++) {
        while (!TAILQ_EMPTY(&size_class->waiting) &&
               (size_class->running == 0 || pool->running < SHARED_THREADS)) {
            PoolWork *work = TAILQ_FIRST(&size_class->waiting);
            work_pool_withdraw(work);
            size_class->running++;
            pool->running++;
            uv_queue_work(pool->loop, &work->request, run_work, after_work);
        }
    }
}

static void after_work(uv_work_t *request, int status)
{
    (void)status;
    const PoolWork *work = request->data;
    work->size_class->running--;
    work->pool->running--;
    start_waiting_work(work->pool);
    work->done(work->context);
}

void work_pool_submit(WorkPool *pool, PoolWork *work, size_t bytes)
{
    size_t index = 0;
    for (size_t most = SMALLEST_CLASS_BYTES; bytes > most && index + 1 < SIZE_CLASSES; index++)
        most *= CLASS_RATIO;
    work->pool = pool;
    work->size_class = &pool->classes[index];
    work->request.data = work;
    work->is_waiting = true;
    TAILQ_INSERT_TAIL(&work->size_class->waiting, work, link);
    start_waiting_work(pool);
}

bool work_pool_withdraw(PoolWork *work)
{
    if (!work->is_waiting)
        return false;
    TAILQ_REMOVE(&work->size_class->waiting, work, link);
    work->is_waiting = false;
    return true;
}
