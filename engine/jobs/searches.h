/* Inside the runtime: a generation job, shared by the code that reads its request, the batch that
 * computes it and the code that reports it. */
#pragma once

#include "engine/jobs/output_text.h"
#include "engine/jobs/search_settings.h"
#include "engine/models/generator.h"
#include "engine/models/pipeline/run.h"
#include "engine/runtime/generation.h"
#include "engine/runtime/task.h"

/* One search, and one task: a whole input, a sentence of a document, or a row of a tensor. */
typedef struct {
    size_t input;
    const char *separator; /* the white space before it in its document */
    TokenList source;
    bool follows_text; /* the source is a prompt that has some */
    Lengths lengths;

    /* Under the job's lock. */
    Sequence unsent; /* final, and not yet in an event */
    Sequence *sequences;
    size_t sequence_count; /* above 0 once the part is done */
} Part;

typedef struct {
    size_t first_part;
    size_t end_part;
    const char *ending; /* the white space after a document's last sentence */

    /* Under the job's lock. */
    size_t current_part; /* the first that is not done */
    GenerationResult result;
} JobInput;

typedef struct {
    Job job;
    Arena arena;
    GenerationOptions options; /* its strings are gone once the request is read */
    Constraints constraints;
    Job *pattern; /* owns the memory of those two, unless it is NULL */
    Token decoder_start;
    const PipelineStep *unrolled;      /* NULL for a checkpoint */
    const Tokenizer *output_tokenizer; /* NULL to give ids alone */
    bool stream;
    bool is_split;
    JobInput *inputs;
    size_t input_count;
    Part *parts;
    size_t part_count;
    size_t part_capacity;

    /* For a job that goes in stages. A stage with no parts has one task, and no search. */
    size_t first_task;   /* of the stage */
    PipelineWork *works; /* one for each of the stage's tasks */
    bool (*conclude)(Task *task, size_t most_bytes, Error *err); /* a task that succeeded */

    /* Under the job's lock. */
    GenerationEvent *events;
    GenerationEvent **events_end;
    size_t drafted_tokens; /* in the beams of those events */
} GenerationJob;

enum {
    PIPELINE_COPIES = 3 /* of a value that a step may hold: the last one's, its input and output */
};

/* Parts of a JobKind, for jobs that start with a GenerationJob. */
TaskNeeds generation_needs(const Job *job, size_t part);
size_t generation_seat_rows(const BatchPlace *place);
void generation_destroy(Job *base);

/* Lays defaults and then parameters over a model's own options, checks them and settles a seed. */
bool generation_override_options(GenerationOptions *options, const cJSON *defaults,
                                 const cJSON *parameters, size_t vocabulary, Error *err);

/* Tokenizes a request's inputs into parts, under options that are already read. */
bool generation_read_inputs(GenerationJob *job, const GenerationRequest *request, Error *err);

SearchSpec generation_spec(const GenerationJob *job, size_t part);

/* Reports a search after each step: what has become final and, at its end, its results.
 * `reported` starts as {0}. */
bool generation_report(GenerationJob *job, size_t part, const Search *search, Transcript *reported,
                       Error *err);

/* Completes a document that has no sentences. */
bool generation_report_empty(GenerationJob *job, size_t input, Error *err);

/* Frees the parts and results, and leaves the job with none. */
void generation_free_parts(GenerationJob *job);

/* The batches that a seat keeps for a checkpoint or a pipeline, in generation_batch.c. */
size_t generation_batch_count(const BatchPlace *place);
void *generation_batch_open(const BatchPlace *place, Error *err);
void generation_batch_turn(void *batch);
void generation_batch_close(void *batch);
