#include "engine/audio/resampler.h"

#include <pthread.h>
#include <soxr.h>
#include <string.h>

#include "engine/base/sizes.h"

bool resampler_start(Resampler *resampler, size_t rate, Error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* it sets up global tables */
    resampler_stop(resampler);
    resampler->rate = rate;
    if (rate == AUDIO_RATE)
        return true;
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    soxr_error_t failure = NULL;
    pthread_mutex_lock(&lock);
    resampler->soxr = soxr_create((double)rate, AUDIO_RATE, 1, &failure, NULL, &quality, NULL);
    pthread_mutex_unlock(&lock);
    return resampler->soxr || error_set(err, ERR_NO_MEMORY, "cannot resample: %s", failure);
}

bool resampler_run(Resampler *resampler, const float *input, size_t *count, float *output,
                   size_t *room, Error *err)
{
    if (!resampler->soxr) {
        *count = *room = size_min(*count, *room);
        if (input)
            memcpy(output, input, *count * sizeof *output);
        return true;
    }
    const soxr_error_t failure =
        soxr_process(resampler->soxr, input, *count, count, output, *room, room);
    return !failure || error_set(err, ERR_NO_MEMORY, "cannot resample: %s", failure);
}

void resampler_stop(Resampler *resampler)
{
    soxr_delete(resampler->soxr);
    *resampler = (Resampler){0};
}
