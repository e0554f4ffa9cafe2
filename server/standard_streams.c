#include "server/standard_streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/sizes.h"

/* After a failed read or write: whether to try again, having waited for `event`. Clearing
 * O_NONBLOCK instead would clear it for the other processes that share the descriptor. */
static bool await_retry(int fd, short event)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    return poll(&(struct pollfd){.fd = fd, .events = event}, 1, -1) >= 0 || errno == EINTR;
}

bool descriptor_has_room(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) == 1;
}

bool descriptor_write(int fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(fd, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (!await_retry(fd, POLLOUT))
            return false;
    }
    return true;
}

static ssize_t read_stream(void *cookie, char *data, size_t room)
{
    const int fd = *(const int *)cookie;
    ssize_t size;
    while ((size = read(fd, data, room)) < 0 && await_retry(fd, POLLIN))
        continue;
    return size;
}

static ssize_t write_stream(void *cookie, const char *data, size_t size)
{
    return descriptor_write(*(const int *)cookie, data, size) ? (ssize_t)size : 0;
}

static bool open_stream(int *fd, FILE **stream)
{
    const bool is_input = *fd == STDIN_FILENO;
    const int flags = fcntl(*fd, F_GETFL);
    /* Opened the wrong way round, it still fails as a closed one does, and swallows no answer. */
    if (flags < 0)
        return open("/dev/null", is_input ? O_WRONLY : O_RDONLY) == *fd;
    /* A terminal keeps its own stream, by which others know it for one. A pipe is wrapped in any
     * case, as a process that shares it may make it non-blocking later. */
    if (isatty(*fd) && !(flags & O_NONBLOCK))
        return true;
    FILE *waiting =
        fopencookie(fd, is_input ? "r" : "w",
                    (cookie_io_functions_t){.read = read_stream, .write = write_stream});
    if (!waiting)
        return false;
    if (*fd == STDERR_FILENO)
        setvbuf(waiting, NULL, _IONBF, 0);
    *stream = waiting;
    return true;
}

bool standard_streams_open(Error *err)
{
    static int descriptors[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    FILE **const streams[] = {&stdin, &stdout, &stderr};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        if (!open_stream(&descriptors[i], streams[i]))
            return error_set(err, ERR_SYSTEM, "cannot set up descriptor %zu: %s", i,
                             strerror(errno));
    }
    return true;
}

bool flush_text(Buffer *text, Error *err)
{
    if (!buffer_check(text, err))
        return false;
    fwrite(buffer_text(text), 1, text->size, stdout);
    buffer_resize(text, 0);
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           error_set(err, ERR_SYSTEM, "cannot write the output: %s", strerror(errno));
}
