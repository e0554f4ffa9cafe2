#include "engine/jobs/transcribe/thinning.h"

#include <math.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

/* In positions. */
enum {
    AFTER_SOUND = 16,
    LAST = 24, /* of a window: with only a sample of these, scores are several times further off */
    STRIDE = 12,
    LEAST_THINNED = 150,
};

bool thinning_choose(Thinning *thinning, size_t sounding, size_t all, Error *err)
{
    const size_t first = sounding + AFTER_SOUND;
    if (first + LEAST_THINNED + LAST > all)
        return true;
    const size_t silent = all - LAST - first, samples = divide_up(silent, STRIDE);
    const size_t count = first + samples + LAST;
    thinning->positions = mem_alloc(count, sizeof *thinning->positions, err);
    thinning->key_bias = mem_alloc(count, sizeof *thinning->key_bias, err);
    if (!thinning->positions || !thinning->key_bias)
        return false;
    thinning->count = count;
    for (size_t i = 0; i < count; i++)
        thinning->positions[i] = (Token)(i < first ? i : all - (count - i));
    for (size_t i = 0; i < samples; i++) {
        thinning->positions[first + i] = (Token)(first + (2 * i + 1) * silent / (2 * samples));
        thinning->key_bias[first + i] = logf((float)silent / (float)samples);
    }
    return true;
}

void thinning_free(Thinning *thinning)
{
    free(thinning->positions);
    free(thinning->key_bias);
}
