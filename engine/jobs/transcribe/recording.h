/* A recording that has been heard through once, and whose parts are then read in order. */
#pragma once

#include "engine/audio/audio.h"
#include "engine/jobs/transcribe/activity.h"

/* Samples [first, first + count) of a recording, of which `filled` are there. Starts with those two
 * fields alone. */
typedef struct {
    size_t first;
    size_t count;
    float *samples;
    size_t filled;
} Excerpt;

/* Copies what the other has of its start. */
bool excerpt_inherit(Excerpt *excerpt, const Excerpt *other, Error *err);
void excerpt_free(Excerpt *excerpt);

/* Starts as {.audio}, which it then owns. */
typedef struct {
    Audio *audio;    /* NULL once a short one is heard */
    size_t position; /* of its next sample */
    Excerpt whole;   /* of a short one */
    size_t length;   /* in samples */
    Activity activity;
    char *warning;
} Recording;

/* Reads it all, so that damage shows before any text does. One of under `short_length` samples is
 * kept, and not decoded again. */
bool recording_hear(Recording *recording, size_t short_length, Error *err);

/* Reads what the excerpt lacks. Going back costs all the decoding up to there. */
bool recording_fill(Recording *recording, Excerpt *excerpt, Error *err);

void recording_free(Recording *recording);
