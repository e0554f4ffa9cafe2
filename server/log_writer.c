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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_lines = PTHREAD_COND_INITIALIZER;
static char queue[QUEUE_BYTES];
static size_t queued_bytes;
static atomic_size_t unwritten_bytes; /* with those that the thread has taken */
static void (*on_loss)(size_t lines);

void log_writer_put(const char *line, size_t size)
{
    pthread_mutex_lock(&lock);
    if (size <= QUEUE_BYTES - queued_bytes) {
        memcpy(queue + queued_bytes, line, size);
        queued_bytes += size;
        unwritten_bytes += size;
    } else {
        log_dropped_lines++;
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&has_lines);
}

static size_t take_lines(char *out)
{
    pthread_mutex_lock(&lock);
    while (queued_bytes == 0)
        pthread_cond_wait(&has_lines, &lock);
    const size_t size = queued_bytes;
    memcpy(out, queue, size);
    queued_bytes = 0;
    pthread_mutex_unlock(&lock);
    return size;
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
    static char lines[QUEUE_BYTES];
    for (size_t reported = 0;;) {
        const size_t size = take_lines(lines);
        const bool works = write_lines(lines, size);
        const size_t dropped = log_dropped_lines;
        if (works && dropped > reported) {
            on_loss(dropped - reported);
            reported = dropped;
        }
        unwritten_bytes -= size;
    }
    return unused;
}

bool log_writer_start(void (*report_loss)(size_t lines), Error *err)
{
    on_loss = report_loss;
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
    while (unwritten_bytes > 0 && clock_seconds() < end)
        usleep(500);
}
