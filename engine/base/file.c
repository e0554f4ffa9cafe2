#include "engine/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

Path path_join(const char *folder, const char *name)
{
    Path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_suffix(const char *path, const char *suffix)
{
    const size_t size = strlen(path);
    return size > strlen(suffix) && strcasecmp(path + size - strlen(suffix), suffix) == 0;
}

bool path_is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_unreadable(const char *path, Error *err)
{
    return error_set(err, error_code_of(errno), "cannot read '%s': %s", path, strerror(errno));
}

bool file_changed(const char *path, Error *err)
{
    return error_set(err, ERR_UNAVAILABLE,
                     "'%s' changed while it was read; try again once it is written", path);
}

int file_open(const char *path, struct stat *status, Error *err)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        error_format(err, errno == ENOENT ? ERR_NOT_FOUND : error_code_of(errno),
                     "cannot open '%s': %s", path, strerror(errno));
        return -1;
    }
    if (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode))
        return descriptor;
    close(descriptor);
    error_format(err, ERR_SYSTEM, "'%s' is not a regular file", path);
    return -1;
}

static bool read_all(int descriptor, const char *path, size_t size, FileBytes *out, Error *err)
{
    char *data =
        size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : "";
    if (data == MAP_FAILED) // NOLINT(performance-no-int-to-ptr)
        return file_unreadable(path, err);
    *out = (FileBytes){.data = data, .size = size};
    for (size_t at = 0; at < size;) {
        const ssize_t count = read(descriptor, data + at, size - at);
        if (count <= 0) {
            (count == 0 ? file_changed : file_unreadable)(path, err);
            file_bytes_free(out);
            return false;
        }
        at += (size_t)count;
    }
    return true;
}

bool file_read(const char *path, FileBytes *out, Error *err)
{
    struct stat status;
    const int descriptor = file_open(path, &status, err);
    if (descriptor < 0)
        return false;
    const bool ok = read_all(descriptor, path, (size_t)status.st_size, out, err);
    close(descriptor);
    return ok;
}

bool file_refuse_lfs_pointer(const FileBytes *file, Error *err)
{
    static const char start[] = "version https://git-lfs";
    return file->size <= strlen(start) || memcmp(file->data, start, strlen(start)) != 0 ||
           error_set(err, ERR_BAD_MODEL, "the file is a Git LFS pointer; run 'git lfs pull'");
}

void file_evict(const void *start, size_t size)
{
    const size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    if (size > 0)
        madvise((char *)start - into_page, size + into_page, MADV_DONTNEED);
}

void file_bytes_free(FileBytes *file)
{
    if (file->size > 0)
        munmap((void *)file->data, file->size);
    *file = (FileBytes){0};
}
