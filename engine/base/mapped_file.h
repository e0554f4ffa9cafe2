/* A large file, mapped in place, that another program may cut short or write over meanwhile.
 *
 * Its bytes stay readable whatever happens, but may change at any moment. So a reader copies what
 * it parses in two passes, and calls watched_files_check before it trusts a result or an error. */
#pragma once

#include <sys/stat.h>

#include "engine/base/file.h"

typedef struct WatchedFile WatchedFile;

struct WatchedFile {
    MappedFile contents;
    struct stat opened;
    bool is_lost;         /* a page could not be read, and the contents are now zeros */
    WatchedFile *next;    /* of all that are open */
    WatchedFile *earlier; /* of its reader's */
    char path[];
};

/* Gives the contents of a file, which joins a reader's list unless it is there already. The list
 * starts as NULL. */
const MappedFile *watched_file_open(WatchedFile **list, const char *path, Error *err);

/* Fails with ERR_UNAVAILABLE if the contents of any may have changed. To remove a file, or to
 * rename another over it, changes nothing. */
bool watched_files_check(const WatchedFile *list, Error *err);

void watched_files_close(WatchedFile *list);
