/* Shows one download: a bar on a terminal, and a few plain lines elsewhere. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    const char *name;
    int64_t size;
    int64_t first; /* the bytes that were there at the start */
    int64_t done;
    double started;
    double drawn;
    bool on_terminal;
} Progress;

Progress progress_start(FILE *stream, const char *name, int64_t done, int64_t size);
void progress_update(Progress *progress, int64_t done);
void progress_end(Progress *progress);
