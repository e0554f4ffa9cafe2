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

static bool map_descriptor(int descriptor, const char *path, MappedFile *out, Error *err)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(err, ERR_SYSTEM, "'%s' is not a regular file", path);
    const size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED) // NOLINT(performance-no-int-to-ptr)
        return error_set(err, ERR_SYSTEM, "cannot read '%s': %s", path, strerror(errno));
    *out = (MappedFile){.data = data, .size = size};
    return true;
}

bool file_map(const char *path, MappedFile *out, Error *err)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return error_set(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_SYSTEM, "cannot open '%s': %s",
                         path, strerror(errno));
    const bool mapped = map_descriptor(descriptor, path, out, err);
    close(descriptor);
    return mapped;
}

void file_evict(const void *start, size_t size)
{
    const size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    if (size > 0)
        madvise((char *)start - into_page, size + into_page, MADV_DONTNEED);
}

void file_unmap(MappedFile *file)
{
    if (file->size > 0)
        munmap((void *)file->data, file->size);
    *file = (MappedFile){0};
}
