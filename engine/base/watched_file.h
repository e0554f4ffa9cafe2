/* A large file, mapped in place, that another program may cut short or write over meanwhile.
 *
 * Its bytes stay readable whatever happens, but may change at any moment. So a reader copies what
 * it parses in two passes, and calls watched_file_check before it trusts a result or an error. */
#pragma once

#include <sys/stat.h>

#include "engine/base/file.h"

typedef struct WatchedFile WatchedFile;

struct WatchedFile {
    MappedFile contents;
    struct stat opened;
    bool is_lost; /* a page could not be read, and the contents are now zeros */
    WatchedFile *next;
    char path[];
};

WatchedFile *watched_file_open(const char *path, Error *err);

/* Fails with ERR_UNAVAILABLE if the contents may have changed. To remove the file, or to rename
 * another over it, changes nothing. */
bool watched_file_check(const WatchedFile *file, Error *err);

/* Accepts NULL. */
void watched_file_close(WatchedFile *file);
