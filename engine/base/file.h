#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

typedef struct {
    char text[PATH_MAX];
} Path;

/* "folder/name". One that is too long comes out empty, which names no file. */
Path path_join(const char *folder, const char *name);

/* The part after the last slash. */
const char *path_basename(const char *path);

/* Ignores case. */
bool path_has_suffix(const char *path, const char *suffix);

bool path_is_file(const char *path);
bool path_is_folder(const char *path);

/* A whole file, read-only. */
typedef struct {
    const char *data;
    size_t size;
} MappedFile;

bool file_map(const char *path, MappedFile *out, Error *err);

/* Takes the pages of a range of a mapped file out of the resident set. They stay readable. */
void file_evict(const void *start, size_t size);

/* Accepts a zeroed value. */
void file_unmap(MappedFile *file);
