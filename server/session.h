/* One loaded model and a scheduler, for the commands that need no server. */
#pragma once

#include <stdbool.h>

#include "engine/base/buffer.h"
#include "engine/tensor/print.h"
#include "server/loading.h"

typedef struct {
    ModelList models;
    ServedModel served;
    Scheduler *scheduler;
    size_t window;     /* jobs that may be unfinished at once */
    cJSON *parameters; /* of generation, from the command line */
} Session;

/* Writes to stdout at once, and empties the buffer. */
bool flush_text(Buffer *text, Error *err);

/* Takes --full and --indices. */
PrintOptions take_print_options(Arguments *arguments);

/* Streams the best sequence's text. */
bool run_text(const Session *session, const char *text, Error *err);

/* Gives one line of stdout for each line of stdin, in order. A line that fails is reported on
 * stderr and comes out blank; the others still run, and the result is false. */
bool run_lines(const Session *session, Error *err);

/* Runs on "NAME=VALUE" inputs, and prints every output. */
bool run_tensors(const Session *session, const char *const *inputs, size_t count,
                 PrintOptions options, Error *err);
