#include "server/log_writer.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "server/standard_streams.h"

enum {
    QUEUE_BYTES = 128 * 1024
};

static const double FLUSH_SECONDS = 0.5;

atomic_size_t log_dropped_lines;

/* Lines are added to one half while the thread writes the other. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_lines;
    char halves[2][QUEUE_BYTES];
    size_t filling;
    size_t size;                 /* of that half */
    atomic_size_t pending_bytes; /* of both */
    void (*report_loss)(size_t lines);
} queue;

void log_writer_put(const char *line, size_t size)
{
    pthread_mutex_lock(&queue.lock);
    if (size <= QUEUE_BYTES - queue.size) {
        memcpy(queue.halves[queue.filling] + queue.size, line, size);
        queue.size += size;
        queue.pending_bytes += size;
    } else {
        log_dropped_lines++;
    }
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.has_lines);
}

static const char *take_lines(size_t *size)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.size == 0)
        pthread_cond_wait(&queue.has_lines, &queue.lock);
    const char *lines = queue.halves[queue.filling];
    *size = queue.size;
    queue.filling = !queue.filling;
    queue.size = 0;
    pthread_mutex_unlock(&queue.lock);
    return lines;
}

/* One write for each, so that other processes' output cannot cut into it. Gives whether the last
 * went through. */
static bool write_lines(const char *lines, size_t size)
{
    bool ok = false;
    for (const char *line = lines, *next; line < lines + size; line = next) {
        next = (const char *)rawmemchr(line, '\n') + 1;
        ok = descriptor_write(STDERR_FILENO, line, (size_t)(next - line));
        log_dropped_lines += !ok;
    }
    return ok;
}

static void *write_for_ever(void *unused)
{
    for (size_t reported = 0;;) {
        size_t size;
        const char *lines = take_lines(&size);
        const bool works = write_lines(lines, size);
        const size_t dropped = log_dropped_lines;
        if (works && dropped > reported) {
            queue.report_loss(dropped - reported);
            reported = dropped;
        }
        queue.pending_bytes -= size;
    }
    return unused;
}

bool log_writer_start(void (*report_loss)(size_t lines), Error *err)
{
    pthread_mutex_init(&queue.lock, NULL);
    pthread_cond_init(&queue.has_lines, NULL);
    queue.report_loss = report_loss;
    pthread_t thread;
    const int failure = pthread_create(&thread, NULL, write_for_ever, NULL);
    if (failure)
        return error_set(err, ERR_SYSTEM, "cannot start a thread: %s", strerror(failure));
    pthread_detach(thread);
    return true;
}

void log_writer_flush(void)
{
    const double end = clock_seconds() + FLUSH_SECONDS;
    while (queue.pending_bytes > 0 && clock_seconds() < end)
        usleep(500);
}
