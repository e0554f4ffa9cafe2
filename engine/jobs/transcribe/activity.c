#include "engine/jobs/transcribe/activity.h"

#include <math.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

/* A band-pass filter whose half-power points are near 250 and 2,500 Hz. */
#define FILTER_GAIN 0.3208F
#define FILTER_FEEDBACK_1 1.2889F
#define FILTER_FEEDBACK_2 (-0.3584F)

#define LEAST_DECIBELS (-100.0F) /* of full scale, which is level 0 */
#define NOT_DENORMAL 1e-15F

enum {
    DECIBEL = 2,
    AUDIBLE = 20 * DECIBEL,
    LEAST_RISE = 5 * DECIBEL,
    LOUD_RANGE = 20 * DECIBEL,
    FLOOR_REACH = 3 * SECOND / 2,
    MARGIN = SECOND / 2,
    LONG_PAUSE = 5 * SECOND,
    PAUSE_REACH = SECOND / 4,
};

static float filtered_energy(Activity *activity, const float *samples, size_t count)
{
    float x1 = activity->inputs[0], x2 = activity->inputs[1];
    float y1 = activity->outputs[0], y2 = activity->outputs[1];
    float energy = 0;
    for (size_t i = 0; i < count; i++) {
        const float rest = FILTER_GAIN * (samples[i] - x2) + NOT_DENORMAL + FILTER_FEEDBACK_2 * y2;
        const float y = rest + FILTER_FEEDBACK_1 * y1;
        energy += y * y;
        x2 = x1;
        x1 = samples[i];
        y2 = y1;
        y1 = y;
    }
    activity->inputs[0] = x1;
    activity->inputs[1] = x2;
    activity->outputs[0] = y1;
    activity->outputs[1] = y2;
    return energy / (float)count;
}

bool activity_add(Activity *activity, const float *samples, size_t count, Error *err)
{
    const size_t frames = activity->frames + divide_up(count, FRAME_SAMPLES);
    if (!ARRAY_RESERVE(activity->levels, activity->capacity, frames, err))
        return false;
    for (size_t at = 0; at < count; at += FRAME_SAMPLES) {
        activity->energies[activity->frames % SMOOTHED_FRAMES] =
            filtered_energy(activity, samples + at, size_min(FRAME_SAMPLES, count - at));
        float sum = 0;
        for (size_t i = 0; i < SMOOTHED_FRAMES; i++)
            sum += activity->energies[i];
        const float mean = sum / (float)size_min(activity->frames + 1, SMOOTHED_FRAMES);
        const float level = DECIBEL * (10 * log10f(mean) - LEAST_DECIBELS);
        activity->levels[activity->frames++] = (uint8_t)fminf(fmaxf(level, 0), UINT8_MAX);
    }
    return true;
}

static uint8_t quietest_from(const uint8_t *levels)
{
    uint8_t least = UINT8_MAX;
#pragma omp simd reduction(min : least)
    for (size_t i = 0; i < FLOOR_REACH; i++)
        least = levels[i] < least ? levels[i] : least;
    return least;
}

/* A frame must rise above what is on both sides of it, so a noise that only starts or stops does
 * not count. */
bool activity_finish(Activity *activity, Error *err)
{
    activity->stands_out = mem_alloc(activity->frames, sizeof *activity->stands_out, err);
    for (size_t at = 0; activity->stands_out && at < activity->frames; at++) {
        const uint8_t *level = activity->levels + at;
        const int before = at >= FLOOR_REACH ? quietest_from(level - FLOOR_REACH) : 0;
        const int after = at + FLOOR_REACH <= activity->frames ? quietest_from(level) : 0;
        activity->stands_out[at] =
            *level >= AUDIBLE && *level >= before + LEAST_RISE && *level >= after + LEAST_RISE;
    }
    return activity->stands_out != NULL;
}

void activity_free(Activity *activity)
{
    free(activity->levels);
    free(activity->stands_out);
}

static size_t first_standing_out(const Activity *activity, size_t from, size_t end)
{
    while (from < end && !activity->stands_out[from])
        from++;
    return from;
}

Frames activity_trim(const Activity *activity, Frames frames)
{
    size_t end = size_min(frames.end, activity->frames);
    const size_t start = first_standing_out(activity, size_min(frames.start, end), end);
    while (end > start && !activity->stands_out[end - 1])
        end--;
    return (Frames){start, end};
}

static size_t less_margin(size_t frame, size_t least)
{
    return frame > least + MARGIN ? frame - MARGIN : least;
}

Frames activity_surround(const Activity *activity, Frames frames)
{
    const Frames trimmed = activity_trim(activity, frames);
    if (trimmed.start == trimmed.end)
        return trimmed;
    return (Frames){less_margin(trimmed.start, frames.start),
                    size_min(trimmed.end + MARGIN, size_min(frames.end, activity->frames))};
}

size_t activity_count_loud(const Activity *activity, Frames part, Frames whole)
{
    int loudest = 0;
    for (size_t at = whole.start; at < size_min(whole.end, activity->frames); at++)
        loudest = activity->levels[at] > loudest ? activity->levels[at] : loudest;
    size_t count = 0;
    for (size_t at = part.start; at < size_min(part.end, activity->frames); at++)
        count += activity->stands_out[at] && activity->levels[at] + LOUD_RANGE >= loudest;
    return count;
}

size_t activity_find_pause(const Activity *activity, Frames frames)
{
    size_t best = frames.end;
    double least = INFINITY;
    for (size_t at = frames.start; at < size_min(frames.end, activity->frames); at++) {
        const size_t first = at > PAUSE_REACH ? at - PAUSE_REACH : 0;
        const size_t end = size_min(at + PAUSE_REACH, activity->frames);
        size_t sum = 0;
        for (size_t i = first; i < end; i++)
            sum += activity->levels[i];
        /* Each second that a window loses costs as much as one level. */
        const double cost = (double)sum / (double)(end - first) - (double)at / SECOND;
        if (cost < least) {
            least = cost;
            best = at;
        }
    }
    return best;
}

Frames activity_next_window(const Activity *activity, size_t from, size_t most)
{
    const size_t first = first_standing_out(activity, from, activity->frames);
    if (first >= activity->frames)
        return (Frames){activity->frames, activity->frames};
    const size_t start = less_margin(first, size_max(from, first - size_min(first, most / 4)));
    const size_t limit = start + most;

    for (size_t end = first + 1; end <= limit;) {
        const size_t horizon = size_min(end + LONG_PAUSE, activity->frames);
        const size_t next = first_standing_out(activity, end, horizon);
        if (next == horizon)
            return (Frames){start, size_min(size_min(end + MARGIN, horizon), limit)};
        end = next + 1;
    }
    const size_t cut = activity_find_pause(activity, (Frames){limit - most / 2, limit});
    return activity_surround(activity, (Frames){start, cut});
}
