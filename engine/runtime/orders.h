/* Orders to load or unload a model. Each is a job to whoever submits it, and one thread carries
 * them out in turn. An order stands even when its job is released. Thread-safe. */
#pragma once

#include <stdbool.h>

#include "engine/runtime/job.h"

typedef struct Orders Orders;

typedef struct {
    char name[256];
    bool unloads;
} Order;

Orders *orders_create(Error *err);

/* Accepts NULL. */
void orders_free(Orders *orders);

Job *order_create(const char *name, bool unloads, Error *err);

/* Fails with ERR_BUSY when too many wait. Either way the caller still releases the job. */
bool orders_submit(Orders *orders, Job *job, JobNotify *notify, void *context, Error *err);

/* Waits for the next order. Gives NULL after `seconds`, unless that is 0, or once closed. */
const Order *orders_await(Orders *orders, double seconds);

/* Ends the order that orders_await gave. `failure` may be NULL. */
void orders_finish(Orders *orders, const Error *failure);

/* Ends all waiting. */
void orders_close(Orders *orders);
