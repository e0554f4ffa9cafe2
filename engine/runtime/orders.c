#include "engine/runtime/orders.h"

#include <stdio.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/runtime/task.h"

enum {
    MOST_ORDERS = 256
};

typedef struct {
    Job job;
    Order order;
} OrderJob;

struct Orders {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, Job) jobs; /* the first may be under way */
    size_t count;
    bool is_closed;
};

Orders *orders_create(Error *err)
{
    Orders *orders = mem_alloc(1, sizeof *orders, err);
    if (!orders)
        return NULL;
    pthread_mutex_init(&orders->lock, NULL);
    pthread_cond_init(&orders->changed, NULL);
    TAILQ_INIT(&orders->jobs);
    return orders;
}

void orders_free(Orders *orders)
{
    if (!orders)
        return;
    while (orders->count > 0)
        orders_finish(orders, NULL);
    pthread_cond_destroy(&orders->changed);
    pthread_mutex_destroy(&orders->lock);
    free(orders);
}

static void destroy(Job *job)
{
    (void)job;
}

Job *order_create(const char *name, bool unloads, Error *err)
{
    static const Plan plan = {.destroy = destroy};
    OrderJob *job = job_create(sizeof *job, &plan, NULL, err);
    if (!job)
        return NULL;
    snprintf(job->order.name, sizeof job->order.name, "%s", name);
    job->order.unloads = unloads;
    job->job.tasks_admitted = 1; /* it never waits for the scheduler */
    return &job->job;
}

bool orders_submit(Orders *orders, Job *job, JobNotify *notify, void *context, Error *err)
{
    pthread_mutex_lock(&orders->lock);
    const bool is_taken = orders->count < MOST_ORDERS;
    if (is_taken) {
        job->notify = notify;
        job->context = context;
        job->references++;
        TAILQ_INSERT_TAIL(&orders->jobs, job, queue_link);
        orders->count++;
        pthread_cond_signal(&orders->changed);
    }
    pthread_mutex_unlock(&orders->lock);
    return is_taken || error_set(err, ERR_BUSY, "%d loads and unloads are waiting; try again soon",
                                 MOST_ORDERS);
}

const Order *orders_await(Orders *orders, double seconds)
{
    const double end = clock_seconds() + seconds;
    const time_t whole = (time_t)end;
    const struct timespec until = {whole, (long)((end - (double)whole) * 1e9)};
    pthread_mutex_lock(&orders->lock);
    for (int status = 0; status == 0 && orders->count == 0 && !orders->is_closed;) {
        status = seconds > 0 ? pthread_cond_clockwait(&orders->changed, &orders->lock,
                                                      CLOCK_MONOTONIC, &until)
                             : pthread_cond_wait(&orders->changed, &orders->lock);
    }
    const OrderJob *first = (const OrderJob *)TAILQ_FIRST(&orders->jobs);
    pthread_mutex_unlock(&orders->lock);
    return first ? &first->order : NULL;
}

void orders_finish(Orders *orders, const Error *failure)
{
    pthread_mutex_lock(&orders->lock);
    Job *job = TAILQ_FIRST(&orders->jobs);
    TAILQ_REMOVE(&orders->jobs, job, queue_link);
    orders->count--;
    pthread_mutex_unlock(&orders->lock);
    if (failure)
        job_stop(job, failure);
    job_end(job);
    job_unreference(job);
}

void orders_close(Orders *orders)
{
    pthread_mutex_lock(&orders->lock);
    orders->is_closed = true;
    pthread_cond_signal(&orders->changed);
    pthread_mutex_unlock(&orders->lock);
}
