/* Shares a passage's new words among its cues, and wraps them in each. */
#pragma once

#include "engine/documents/document.h"

/* A passage's part of one cue. */
typedef struct {
    Span source; /* a point's markup is all that lies between two of these */
    size_t lines;
    bool may_grow; /* by a line, as it is the cue's only one, and is short */
} CuePart;

enum {
    MAX_CUE_PARTS = 12,
    USUAL_LINE_WIDTH = 42,
};

/* A passage's context. */
typedef struct {
    const CuePart *parts;
    size_t count;
    Span line_break;
    bool is_vtt;
} CueRun;

PassageWriter cue_run_write;

/* A space that lines may break at. */
bool subtitle_is_gap(int32_t code);

/* East Asian lines may break between any two letters. */
bool subtitle_is_wide_letter(int32_t code);
