#include "engine/base/shelf.h"

#include <stdalign.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

struct ShelfItem {
    ShelfKey key;
    const void *source;
    size_t bytes; /* of all of it */
    TAILQ_ENTRY(ShelfItem) order_link;
    LIST_ENTRY(ShelfItem) link; /* in its bucket, or among those that are to be freed */
    alignas(CACHE_LINE) unsigned char data[];
};

static struct ShelfBucket *bucket_of(Shelf *shelf, const ShelfKey *key)
{
    return &shelf->buckets[(key->bytes[0] << 8 | key->bytes[1]) % SHELF_BUCKETS];
}

static ShelfItem *find(Shelf *shelf, const ShelfKey *key)
{
    ShelfItem *item = LIST_FIRST(bucket_of(shelf, key));
    while (item && memcmp(&item->key, key, sizeof *key) != 0)
        item = LIST_NEXT(item, link);
    return item;
}

bool shelf_read(Shelf *shelf, const ShelfKey *key, ShelfCopy *read, void *context)
{
    pthread_mutex_lock(&shelf->lock);
    ShelfItem *item = find(shelf, key);
    if (item) {
        TAILQ_REMOVE(&shelf->order, item, order_link);
        TAILQ_INSERT_TAIL(&shelf->order, item, order_link);
        if (read)
            read(context, item->data);
    }
    pthread_mutex_unlock(&shelf->lock);
    return item;
}

void shelf_add(Shelf *shelf, const ShelfKey *key, const void *source, size_t size, ShelfCopy *write,
               void *context)
{
    ShelfItem *item = mem_alloc_aligned(sizeof *item + size, &(Error){0});
    if (!item)
        return;
    *item = (ShelfItem){.key = *key, .source = source, .bytes = sizeof *item + size};
    write(context, item->data);

    pthread_mutex_lock(&shelf->lock);
    const bool is_new = !find(shelf, key);
    if (is_new) {
        if (TAILQ_EMPTY(&shelf->order))
            TAILQ_INIT(&shelf->order);
        TAILQ_INSERT_TAIL(&shelf->order, item, order_link);
        LIST_INSERT_HEAD(bucket_of(shelf, key), item, link);
        shelf->bytes += item->bytes;
    }
    pthread_mutex_unlock(&shelf->lock);
    if (!is_new)
        free(item);
}

/* Freeing can take milliseconds, so it happens outside the lock. */
static void remove_oldest(Shelf *shelf, const void *only_source, size_t most)
{
    struct ShelfBucket unwanted = LIST_HEAD_INITIALIZER(unwanted);
    pthread_mutex_lock(&shelf->lock);
    for (ShelfItem *item = TAILQ_FIRST(&shelf->order), *next; item && shelf->bytes > most;
         item = next) {
        next = TAILQ_NEXT(item, order_link);
        if (only_source && item->source != only_source)
            continue;
        TAILQ_REMOVE(&shelf->order, item, order_link);
        LIST_REMOVE(item, link);
        LIST_INSERT_HEAD(&unwanted, item, link);
        shelf->bytes -= item->bytes;
    }
    pthread_mutex_unlock(&shelf->lock);
    for (ShelfItem *item = LIST_FIRST(&unwanted), *next; item; item = next) {
        next = LIST_NEXT(item, link);
        mem_free_pages(item, item->bytes);
    }
}

void shelf_shrink(Shelf *shelf, size_t most)
{
    if (shelf->bytes > most)
        remove_oldest(shelf, NULL, most);
}

void shelf_forget(Shelf *shelf, const void *source)
{
    remove_oldest(shelf, source, 0);
}
