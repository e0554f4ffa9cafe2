/* One loaded model and a scheduler, for the commands that need no server. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>

#include "engine/base/buffer.h"
#include "engine/tensor/print.h"
#include "server/loading.h"

typedef struct {
    ModelList models;
    ServedModel served;
    Scheduler *scheduler;
    size_t window; /* jobs that may be unfinished at once */
    size_t max_line_size;
    cJSON *parameters; /* of generation, from the command line */
    Job *pattern;      /* a job that has read them already, or NULL */
} Session;

/* Writes to stdout at once, and empties the buffer. */
bool flush_text(Buffer *text, Error *err);

/* Takes --full and --indices. */
PrintOptions take_print_options(Arguments *arguments);

/* Makes an object of the options that are not taken, which the engine accepts or refuses by name.
 */
cJSON *take_parameters(const Arguments *arguments, Error *err);

/* In `--truncate TEXT`, makes TEXT a word again. */
void return_words_after_flags(Arguments *arguments);

void await_semaphore(sem_t *semaphore);

Job *create_text_job(const Session *session, const char *text, size_t size, bool stream,
                     Error *err);

/* With `notify`, the job streams. */
Job *submit_text(const Session *session, const char *text, size_t size, JobNotify *notify,
                 void *context, Error *err);

/* Streams the best sequence's text. */
bool run_text(const Session *session, const char *text, Error *err);

/* Gives one line of stdout for each line of stdin, in order. A line that fails is reported on
 * stderr and comes out blank; the others still run, and the result is false. */
bool run_lines(Session *session, Error *err);

/* Runs on "NAME=VALUE" inputs, and prints every output. */
bool run_tensors(const Session *session, const char *const *inputs, size_t count,
                 PrintOptions options, Error *err);
