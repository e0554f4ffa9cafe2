/* What the files of beamd run and translate share: one loaded model and a scheduler, with no
 * server. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>

#include "engine/jobs/generate.h"
#include "engine/tensor/print.h"
#include "server/models/from_settings.h"
#include "server/standard_streams.h"

typedef struct {
    ModelList models;
    ServedModel served;
    Scheduler *scheduler;
    size_t window; /* jobs that may be unfinished at once */
    size_t max_line_size;
    cJSON *parameters; /* from the command line */
    const char *query; /* that an encoder pairs with each text, or NULL */
    Job *pattern;      /* a job that has read them already, or NULL */
} RunCommand;

/* Loads the model and starts the scheduler. Close the command, which starts as {0}, in any case. */
bool run_command_open(const Settings *settings, const char *source, RunCommand *command,
                      Error *err);
void run_command_close(RunCommand *command);

/* Takes --full and --indices. */
PrintOptions take_print_options(Arguments *arguments);

/* Makes an object of the options that are not taken, which the engine accepts or refuses by name.
 */
cJSON *take_parameters(const Arguments *arguments, Error *err);

/* In `--truncate TEXT`, makes TEXT a word again. */
void return_words_after_flags(Arguments *arguments);

void await_semaphore(sem_t *semaphore);

Job *create_text_job(const RunCommand *command, const char *text, size_t size, bool stream,
                     Error *err);

Job *create_encoder_job(const RunCommand *command, Span text, Error *err);

/* With `notify`, the job streams. */
Job *submit_text(const RunCommand *command, const char *text, size_t size, JobNotify *notify,
                 void *context, Error *err);

/* These stream the best sequence's text. The first also appends it to `best`, unless that is NULL.
 */
bool run_input(const RunCommand *command, const GenerationInput *input, Buffer *best, Error *err);
bool run_text(const RunCommand *command, const char *text, Error *err);

/* Prints an encoder's result as JSON. */
bool run_encoder_text(const RunCommand *command, const char *text, Error *err);

/* Gives one line of stdout for each line of stdin, in order. A line that fails is reported on
 * stderr and comes out blank; the others still run, and the result is false. */
bool run_lines(RunCommand *command, Error *err);

/* Runs on each --input NAME=VALUE, and prints every output. */
bool run_tensors(const RunCommand *command, const Arguments *arguments, PrintOptions options,
                 Error *err);
