/* How far a command is through its input, as one line on stderr. It shows only on a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *unit; /* what is counted as its lines */
    bool is_wanted;
    bool is_shown;
    size_t size; /* of the input in bytes, or 0 when that is not known */
    double started;
    double drawn;
} LineProgress;

/* For the lines of stdin. Call it before any is read. */
LineProgress line_progress_start(void);

/* `lines` have been answered, which took up `bytes` of the input. */
void line_progress_update(LineProgress *progress, size_t lines, size_t bytes);

/* Erases the line until the next update, so that something else can be written there. */
void line_progress_hide(LineProgress *progress);

/* Leaves a summary in its place. */
void line_progress_end(LineProgress *progress, size_t lines);
