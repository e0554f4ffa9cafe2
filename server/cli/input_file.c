#include "server/cli/input_file.h"

#include <stdio.h>

#include "engine/base/file.h"

enum {
    READ_BYTES = 64 * 1024
};

const char *input_name(const char *path)
{
    return path ? path : "stdin";
}

bool input_read(const char *path, size_t limit, Buffer *out, Error *err)
{
    FILE *file = path ? fopen(path, "rb") : stdin;
    bool ok = file || file_unreadable(path, err);
    while (ok && !feof(file)) {
        char *room = buffer_reserve(out, READ_BYTES);
        if (room)
            buffer_resize(out, out->size + fread(room, 1, READ_BYTES, file));
        ok = buffer_check(out, err) && (!ferror(file) || file_unreadable(input_name(path), err)) &&
             (out->size <= limit ||
              error_set(err, ERR_TOO_LARGE, "%s is over the limit of %zu bytes (--max-body-size)",
                        input_name(path), limit));
    }
    if (path && file)
        fclose(file);
    return ok;
}
