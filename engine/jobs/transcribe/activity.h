/* Where in a recording there may be speech. Speech rises and falls several times a second, so what
 * is silent or steady has none. The model judges the rest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

/* Time is counted in frames. */
enum {
    FRAME_SAMPLES = 160,
    SECOND = 100,
};

typedef struct {
    size_t start;
    size_t end;
} Frames;

enum {
    SMOOTHED_FRAMES = 5
};

/* Starts as {0}. It takes two bytes a frame. */
typedef struct {
    uint8_t *levels; /* in half decibels, of the band that voices are strongest in */
    bool *stands_out;
    size_t frames;
    size_t capacity;

    float inputs[2]; /* the filter's last */
    float outputs[2];
    float energies[SMOOTHED_FRAMES];
} Activity;

/* Each call but the last brings whole frames. */
bool activity_add(Activity *activity, const float *samples, size_t count, Error *err);
bool activity_finish(Activity *activity, Error *err);
void activity_free(Activity *activity);

/* From the first frame of these that stands out to the last; empty if none does. */
Frames activity_trim(const Activity *activity, Frames frames);

/* The same with the silence at each end that a window should have, where `frames` has it. */
Frames activity_surround(const Activity *activity, Frames frames);

/* How many frames of `part` stand out, and are not far quieter than the loudest of `whole`. */
size_t activity_count_loud(const Activity *activity, Frames part, Frames whole);

/* The best frame among these to cut at: a quiet one, and then a late one. */
size_t activity_find_pause(const Activity *activity, Frames frames);

/* The first window after `from`, of up to `most` frames. It ends in a pause, and spans no long one.
 * It is empty when nothing is left to hear. */
Frames activity_next_window(const Activity *activity, size_t from, size_t most);
