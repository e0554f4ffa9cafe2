/* Results that are kept in case they are wanted again, each under a digest of what made it. Those
 * that were used least lately make way. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

enum {
    SHELF_BUCKETS = 1024
};

typedef struct {
    unsigned char bytes[32];
} ShelfKey;

typedef struct ShelfItem ShelfItem;

/* Starts zeroed, with an initialised lock. */
typedef struct {
    pthread_mutex_t lock;
    atomic_size_t bytes;
    TAILQ_HEAD(ShelfOrder, ShelfItem) order; /* oldest first */
    LIST_HEAD(ShelfBucket, ShelfItem) buckets[SHELF_BUCKETS];
} Shelf;

/* Copies out of, or into, an item's data. */
typedef void ShelfCopy(void *context, void *data);

/* Gives whether the item is there. If so it becomes the newest, and `read`, unless it is NULL, is
 * called under the lock. */
bool shelf_read(Shelf *shelf, const ShelfKey *key, ShelfCopy *read, void *context);

/* Adds an item of `size` bytes, which `write` fills in. With no memory it does nothing. */
void shelf_add(Shelf *shelf, const ShelfKey *key, const void *source, size_t size, ShelfCopy *write,
               void *context);

/* Frees the oldest items until at most `most` bytes are left. */
void shelf_shrink(Shelf *shelf, size_t most);

/* Frees all that came from a source. */
void shelf_forget(Shelf *shelf, const void *source);
