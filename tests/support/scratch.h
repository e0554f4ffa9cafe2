/* Temporary files for tests. */
#pragma once

#include <stddef.h>

#include "engine/base/file.h"

/* A new, empty folder that is removed when the test program exits. */
Path scratch_folder(void);

/* Writes a file into a folder, and gives its path. */
Path scratch_write(const char *folder, const char *name, const void *data, size_t size);

/* A scratch folder with copies of the files that lie directly in `source`. */
Path scratch_copy(const char *source);
