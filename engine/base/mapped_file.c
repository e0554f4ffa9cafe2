/* Reading a mapped page that its file has lost raises SIGBUS. The handler puts zeros in place of
 * the whole file, so the thread that was reading goes on. Copying the file instead would double the
 * peak memory of a load. */
#include "engine/base/mapped_file.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/memory.h"

/* The handler may take the lock, as no thread reads a file while it holds that. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MappedFile *open_files;
static struct sigaction earlier_action;

static bool replace_with_zeros(const void *address)
{
    bool replaced = false;
    pthread_mutex_lock(&lock);
    for (MappedFile *file = open_files; file && !replaced; file = file->next) {
        void *start = (void *)file->contents.data;
        if ((uintptr_t)address - (uintptr_t)start >= file->contents.size)
            continue;
        file->is_lost = true;
        replaced = mmap(start, file->contents.size, PROT_READ,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
    }
    pthread_mutex_unlock(&lock);
    return replaced;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr))
        return;
    sigaction(number, &earlier_action, NULL);
    raise(number);
}

static void start_watching(MappedFile *file)
{
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    pthread_mutex_lock(&lock);
    if (!open_files)
        sigaction(SIGBUS, &action, &earlier_action);
    file->next = open_files;
    open_files = file;
    pthread_mutex_unlock(&lock);
}

static void stop_watching(const MappedFile *file)
{
    pthread_mutex_lock(&lock);
    MappedFile **link = &open_files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    if (!open_files)
        sigaction(SIGBUS, &earlier_action, NULL);
    pthread_mutex_unlock(&lock);
}

static bool map_in_place(MappedFile *file, Error *err)
{
    const int descriptor = file_open(file->path, &file->opened, err);
    if (descriptor < 0)
        return false;
    const size_t size = (size_t)file->opened.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const bool ok = data != MAP_FAILED || file_unreadable(file->path, err);
    close(descriptor);
    file->contents = (FileBytes){data, size};
    return ok;
}

const FileBytes *mapped_file_open(MappedFile **list, const char *path, Error *err)
{
    for (const MappedFile *known = *list; known; known = known->earlier) {
        if (strcmp(known->path, path) == 0)
            return &known->contents;
    }
    const size_t path_bytes = strlen(path) + 1;
    MappedFile *file = mem_alloc(1, sizeof *file + path_bytes, err);
    if (!file)
        return NULL;
    memcpy(file->path, path, path_bytes);
    if (!map_in_place(file, err)) {
        free(file);
        return NULL;
    }
    start_watching(file);
    file->earlier = *list;
    *list = file;
    return &file->contents;
}

static bool was_written(const MappedFile *file)
{
    const struct stat *then = &file->opened;
    struct stat now;
    if (stat(file->path, &now) != 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
        return false;
    return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

bool mapped_files_check(const MappedFile *list, Error *err)
{
    for (const MappedFile *file = list; file; file = file->earlier) {
        if (was_written(file))
            return file_changed(file->path, err);
        if (file->is_lost)
            return error_set(err, ERR_UNAVAILABLE, "a part of '%s' could not be read; try again",
                             file->path);
    }
    return true;
}

void mapped_files_close(MappedFile *list)
{
    for (MappedFile *file; (file = list); free(file)) {
        list = file->earlier;
        stop_watching(file);
        file_bytes_free(&file->contents);
    }
}
