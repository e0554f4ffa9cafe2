/* Writes timed speech as SubRip or WebVTT that is good to read: cues of up to two even lines, which
 * end where the speech does, stay long enough, and never overlap. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

/* A word, or more, with any space before it. Times are in seconds. */
typedef struct {
    Span text;
    double start;
    double end;
} TimedText;

/* Starts with `is_vtt`, and zeros. */
typedef struct {
    bool is_vtt;
    size_t count;
    Buffer held; /* the latest cue's lines, until the next one's start says how long it may stay */
    double start;
    double wanted_end;
} Captions;

/* `note` may be NULL. SubRip has no place for it. */
void captions_begin(const Captions *captions, const char *note, Buffer *out);

/* Adds pieces that belong together, such as a sentence. Within one piece, time is shared evenly. */
bool captions_add(Captions *captions, const TimedText *pieces, size_t count, Buffer *out,
                  Error *err);

void captions_end(Captions *captions, double duration, Buffer *out);
void captions_free(Captions *captions);
