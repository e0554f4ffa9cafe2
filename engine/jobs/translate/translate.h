/* The job that translates documents: texts in a format in, the same with their words translated
 * out. What a model cannot or must not translate comes through as it was written. */
#pragma once

#include "engine/jobs/translate/request.h"
#include "engine/runtime/job.h"

/* Distinct sentences, counted once for each leg. */
typedef struct {
    size_t done;
    size_t total;
} TranslationProgress;

/* Checks, reads and tokenizes a request, in time linear in its size: not for an event loop. The job
 * borrows nothing from it, and retains the models. It has no events, and may have no tasks. */
Job *translation_create(const TranslationRequest *request, Error *err);

/* Any thread may ask, at any time. */
TranslationProgress translation_progress(const Job *job);

/* Writes one text's result, for a job that succeeded, in time linear in its size: not for an event
 * loop. Call it once for each text, from one thread at a time. The result lives as long as the
 * job, and counts on the calling thread's meter. */
bool translation_write(Job *job, size_t text, TranslationResult *out, Error *err);
