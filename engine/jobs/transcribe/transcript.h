/* A recording's transcript, as its windows add to it in order. */
#pragma once

#include "engine/jobs/sequence.h"
#include "engine/jobs/transcribe/segments.h"

/* Starts as {.job, .arena}. One thread uses it, and its arena, at a time. */
typedef struct {
    Job *job; /* gets its events, and counts its memory */
    Arena *arena;
    Sequence all; /* its text, and the tokens of its passages, with their mean as the score */
    TranscriptSegment *segments;
    size_t segment_count;
    size_t segment_capacity;
    double log_probability;
    bool reached_limit;
} TranscriptWriter;

/* Adds what has become final in the first window that is not done. */
bool transcript_add_settled(TranscriptWriter *writer, Window *window, const Search *search,
                            Error *err);

/* Adds the rest of it, once it is done. */
bool transcript_add_window(TranscriptWriter *writer, Window *window, Error *err);

void transcript_free(TranscriptWriter *writer);
