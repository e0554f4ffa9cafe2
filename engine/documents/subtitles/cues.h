/* Finds the cues of a SubRip or WebVTT file. */
#pragma once

#include "engine/base/error.h"
#include "engine/text/span.h"

typedef struct {
    Span text; /* from its first line to the end of its last; it may be empty */
    double start_seconds;
    double end_seconds;
} Cue;

typedef struct {
    Span source;
    bool is_vtt;
    size_t at; /* the next cue's line of times, or the source's size */
} CueReader;

bool cues_open(CueReader *reader, Span source, bool is_vtt, Error *err);

static inline bool cues_remain(const CueReader *reader)
{
    return reader->at < reader->source.size;
}

bool cues_next(CueReader *reader, Cue *cue, Error *err);
