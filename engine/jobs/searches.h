/* A job's searches under one set of settings, from their sources to their events and results. */
#pragma once

#include "engine/jobs/generate.h"
#include "engine/jobs/output_text.h"
#include "engine/jobs/prompt_echo.h"
#include "engine/jobs/search_settings.h"
#include "engine/runtime/task.h"

/* One search, and one task: a whole input, a sentence of a document, or a row of a tensor. */
typedef struct {
    size_t input;
    const char *separator; /* the white space before it in its document */
    TokenList source;
    const UnknownTexts *unknown_texts; /* of the source, or NULL */
    bool follows_text;                 /* the source is a prompt that has some */
    bool is_conversation;              /* whose next turn will start with the same tokens */
    Lengths lengths;
    PromptEcho echo;
    OutputText *reported; /* while it streams */

    /* Under the job's lock. */
    Sequence unsent; /* final, and not yet in an event */
    Sequence *sequences;
    size_t sequence_count; /* above 0 once the part is done */
} Part;

typedef struct {
    size_t first_part;
    size_t end_part;
    bool is_split;
    const char *ending; /* the white space after a document's last sentence */

    /* Under the job's lock. */
    size_t current_part; /* the first that is not done */
    GenerationResult result;
} SearchInput;

typedef struct {
    Job *job;
    SearchSettings settings;
    Token decoder_start;
    const Tokenizer *output_tokenizer; /* NULL to give ids alone */
    bool streams;
    Arena arena;
    SearchInput *inputs;
    size_t input_count;
    Part *parts;
    size_t part_count;
    size_t part_capacity;
} Searches;

/* Those of a job that generation_create made. */
Searches *generation_searches(const Job *job);

/* Tokenizes a request's inputs into parts, under settings that are already read. In sources.c. */
bool searches_read_sources(Searches *searches, const GenerationRequest *request, Error *err);

/* For a plan's `describe`. */
void searches_describe(const Searches *searches, size_t index, Work *work);

/* For a plan's `progress`: emits what has become final and, at a search's end, keeps its results.
 */
bool searches_report(Searches *searches, size_t index, const Search *search, Error *err);

/* Completes a document that has no sentences. */
bool searches_report_empty(Searches *searches, size_t input, Error *err);

/* Whether a length limit ended any sequence of the results. */
bool searches_reached_limit(const Searches *searches);

/* Frees all but the settings, and leaves no parts or results. */
void searches_clear(Searches *searches);
