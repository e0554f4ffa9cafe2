/* HTTP's gzip and deflate codings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/buffer.h"

typedef enum {
    CODING_NONE,
    CODING_GZIP,
    CODING_DEFLATE,
    CODING_UNKNOWN,
} Coding;

/* Ignores case. NULL and "identity" give CODING_NONE. */
Coding coding_from_name(const char *name);
const char *coding_name(Coding coding);

/* Each replaces the contents of a buffer that is not empty. Inflating takes either coding, and
 * stops with ERR_TOO_LARGE past `limit` bytes. */
bool buffer_inflate(Buffer *buffer, size_t limit, Error *err);
bool buffer_deflate(Buffer *buffer, Coding coding, Error *err);
