#include "engine/models/positions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void positions_sinusoid(float *table, size_t positions, size_t width)
{
    const size_t half = width / 2;
    for (size_t i = 0; i < half; i++) {
        const double period = pow(10000, (double)i / (double)half);
        for (size_t position = 0; position < positions; position++) {
            table[position * width + i] = (float)sin((double)position / period);
            table[position * width + half + i] = (float)cos((double)position / period);
        }
    }
}

void positions_sinusoid_after_pad(float *table, size_t positions, size_t width, size_t pad)
{
    const size_t half = width / 2;
    const float decay = (float)(log(10000) / (double)(half - 1));
    for (size_t i = 0; i < half; i++) {
        const float frequency = expf((float)i * -decay);
        for (size_t position = 0; position < positions; position++) {
            float *row = table + position * width;
            sincosf((float)position * frequency, &row[i], &row[half + i]);
        }
    }
    memset(table + pad * width, 0, width * sizeof *table);
}

size_t positions_bucket(const Architecture *architecture, ptrdiff_t distance, bool both_ways)
{
    const size_t buckets = both_ways ? architecture->buckets / 2 : architecture->buckets;
    const size_t first = both_ways && distance > 0 ? buckets : 0;
    const size_t span = both_ways || distance < 0 ? (size_t)labs(distance) : 0;

    /* Half the buckets hold one distance each, and the rest widen logarithmically. */
    const size_t exact = buckets / 2;
    if (span < exact)
        return first + span;
    const float range = (float)log((double)architecture->max_distance / (double)exact);
    const float wide = logf((float)span / (float)exact) / range * (float)(buckets - exact);
    return first + size_min(exact + (size_t)wide, buckets - 1);
}

/* The share of a frequency that is not stretched. */
static float kept_share(const Rotary *rotary, float frequency)
{
    if (rotary->context == 0)
        return 0;
    const double turns = rotary->context * frequency / (2 * M_PI);
    const double share = (turns - rotary->low_turns) / (rotary->high_turns - rotary->low_turns);
    return (float)fmin(fmax(share, 0), 1);
}

void positions_rotary_frequencies(float *frequencies, const Rotary *rotary, size_t head_size)
{
    for (size_t i = 0; i < head_size / 2; i++) {
        const float frequency = 1 / powf((float)rotary->base, (float)(2 * i) / (float)head_size);
        const float kept = kept_share(rotary, frequency);
        frequencies[i] = (1 - kept) * frequency / (float)rotary->factor + kept * frequency;
    }
}
