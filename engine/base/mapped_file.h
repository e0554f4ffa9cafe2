/* A large file, mapped in place, that another program may cut short or write over meanwhile.
 *
 * Its bytes stay readable whatever happens, but may change at any moment. So a reader copies what
 * it parses in two passes, and calls mapped_files_check before it trusts a result or an error. */
#pragma once

#include <sys/stat.h>

#include "engine/base/file.h"

typedef struct MappedFile MappedFile;

struct MappedFile {
    FileBytes contents;
    struct stat opened;
    bool is_lost;        /* a page could not be read, and the contents are now zeros */
    MappedFile *next;    /* of all that are open */
    MappedFile *earlier; /* of its reader's */
    char path[];
};

/* Gives the contents of a file, which joins a reader's list unless it is there already. The list
 * starts as NULL. */
const FileBytes *mapped_file_open(MappedFile **list, const char *path, Error *err);

/* Fails with ERR_UNAVAILABLE if the contents of any may have changed. To remove a file, or to
 * rename another over it, changes nothing. */
bool mapped_files_check(const MappedFile *list, Error *err);

void mapped_files_close(MappedFile *list);
