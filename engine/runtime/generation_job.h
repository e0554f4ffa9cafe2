/* Inside the runtime: a generation job, shared by the code that reads its request, the batch that
 * computes it and the code that reports it. */
#pragma once

#include "engine/models/generator.h"
#include "engine/runtime/generation.h"
#include "engine/runtime/task.h"
#include "engine/search/search.h"

/* One search, and one task: a whole input, or a sentence of a document. */
typedef struct {
    size_t input;
    const char *separator; /* the white space before it in its document */
    TokenList source;
    size_t min_new_tokens;
    size_t max_new_tokens;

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
    Token decoder_start;
    bool stream;
    bool is_split;
    JobInput *inputs;
    size_t input_count;
    Part *parts;
    size_t part_capacity;

    /* Under the job's lock. */
    GenerationEvent *events;
    GenerationEvent **events_end;
} GenerationJob;

extern const JobKind generation_kind;

/* Tokenizes a request's inputs into parts, under options that are already read. */
bool generation_read_inputs(GenerationJob *job, const GenerationRequest *request, Error *err);

SearchSpec generation_spec(const GenerationJob *job, size_t part);

/* How much of a running part has been reported. Starts as {0}. */
typedef struct {
    TextStream *text;
    size_t tokens;
} PartReport;

/* Reports a search after each step: what has become final and, at its end, its results. */
bool generation_report(GenerationJob *job, size_t part, const Search *search, PartReport *report,
                       Error *err);

/* Completes a document that has no sentences. */
bool generation_report_empty(GenerationJob *job, size_t input, Error *err);

void generation_free_reports(GenerationJob *job);

/* The batch of a generating model, in generation_batch.c. */
void *generation_batch_open(const BatchPlace *place, Error *err);
void generation_batch_turn(void *batch);
void generation_batch_close(void *batch);
