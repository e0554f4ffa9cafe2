#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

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

/* Opens a regular file for reading. Gives a descriptor, or -1. */
int file_open(const char *path, struct stat *status, Error *err);

/* These report a failed read, the first from errno, and give false. */
bool file_unreadable(const char *path, Error *err);
bool file_changed(const char *path, Error *err);

/* A whole file, read-only. */
typedef struct {
    const char *data;
    size_t size;
} FileBytes;

/* Reads a copy, which later writes to the file do not touch. For weights, see mapped_file.h. */
bool file_read(const char *path, FileBytes *out, Error *err);

/* Fails for the stub that Git leaves in place of a large file. */
bool file_refuse_lfs_pointer(const FileBytes *file, Error *err);

/* Takes the pages of a range of a mapped file out of the resident set. They stay readable. */
void file_evict(const void *start, size_t size);

/* Accepts a zeroed value. */
void file_bytes_free(FileBytes *file);
