/* A decoder's blocks are mixed to mono and resampled, in steps of a fixed size, so that the
 * samples do not depend on how they are asked for. */
#include "engine/audio/audio.h"

#include <math.h>
#include <unistd.h>

#include "engine/audio/ffmpeg.h"
#include "engine/audio/recognise.h"
#include "engine/audio/resampler.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    STEP = 4096,
    LEAST_RATE = 1000,
    MOST_RATE = 768000,
    MOST_RATE_CHANGES = 1000,
    LOUDEST =
        1 << 16, /* times full scale, which leaves room for floats scaled as 16-bit integers */
};

/* Where one reading of the recording has got to. */
typedef struct {
    AudioBlock block; /* what is left of it */
    bool has_last_block;
    bool has_ended;
    Resampler resampler;
    size_t rate_changes;
    size_t samples_made;
    size_t ready_start;
    size_t ready_end;
} Pass;

struct Audio {
    const AudioDecoder *decoder;
    AudioSource source;
    size_t length;
    Pass pass;
    float mono[STEP];
    float ready[STEP];
};

static void end_pass(Audio *audio)
{
    AudioSource *source = &audio->source;
    if (source->state && audio->decoder->close)
        audio->decoder->close(source);
    mem_free(source->state);
    source->state = NULL;
    resampler_stop(&audio->pass.resampler);
    audio->pass = (Pass){0};
}

bool audio_rewind(Audio *audio, Error *err)
{
    AudioSource *source = &audio->source;
    end_pass(audio);
    source->seconds = 0;
    source->state = mem_alloc(1, audio->decoder->state_size, err);
    return source->state && audio->decoder->open(source, err);
}

static bool next_block(Audio *audio, Error *err)
{
    AudioSource *source = &audio->source;
    AudioBlock *block = &audio->pass.block;
    if (!source_check_wanted(source, err) || !audio->decoder->next(source, block, err))
        return false;
    audio->pass.has_last_block = block->frames == 0;
    if (block->frames == 0)
        return true;
    if (block->rate < LEAST_RATE || block->rate > MOST_RATE)
        return error_set(err, ERR_UNSUPPORTED,
                         "the %s file has %zu samples a second; beamd reads from %d to %d",
                         source->name, block->rate, LEAST_RATE, MOST_RATE);
    source->seconds += (double)block->frames / (double)block->rate;
    return source_check_length(source, source->seconds, err);
}

static bool mix_to_mono(const AudioBlock *block, size_t frames, float *out, Error *err)
{
    const size_t channels = block->channels;
    if (!block->samples) {
        memset(out, 0, frames * sizeof *out);
        return true;
    }
    for (size_t i = 0; i < frames; i++)
        out[i] = block->samples[i * channels];
    for (size_t channel = 1; channel < channels; channel++) {
        for (size_t i = 0; i < frames; i++)
            out[i] += block->samples[i * channels + channel];
    }
    const float scale = 1 / (float)channels;
    int is_sound = true;
#pragma omp simd reduction(& : is_sound)
    for (size_t i = 0; i < frames; i++) {
        out[i] *= scale;
        is_sound &= fabsf(out[i]) <= LOUDEST;
    }
    return is_sound || error_set(err, ERR_INVALID,
                                 "the recording has samples that are NaN or far past full scale, "
                                 "which is 1");
}

/* Makes the next ready samples, which may be none. */
static bool step(Audio *audio, Error *err)
{
    Pass *pass = &audio->pass;
    AudioBlock *block = &pass->block;
    if (block->frames == 0 && !pass->has_last_block && !next_block(audio, err))
        return false;
    const bool drains = pass->has_last_block || block->rate != pass->resampler.rate;
    size_t taken = drains ? 0 : size_min(block->frames, STEP), made = STEP;
    if (!mix_to_mono(block, taken, audio->mono, err) ||
        !resampler_run(&pass->resampler, drains ? NULL : audio->mono, &taken, audio->ready, &made,
                       err))
        return false;
    block->frames -= taken;
    if (block->samples)
        block->samples += taken * block->channels;
    pass->ready_start = 0;
    pass->ready_end = made;
    pass->samples_made += made;
    if (!drains || made > 0)
        return true;

    pass->has_ended = pass->has_last_block;
    if (pass->has_ended) {
        audio->length = pass->samples_made;
        audio->source.options.is_cancelled = NULL;
        return true;
    }
    if (++pass->rate_changes > MOST_RATE_CHANGES)
        return error_set(err, ERR_INVALID, "the %s file changes its rate more than %d times",
                         audio->source.name, MOST_RATE_CHANGES);
    return resampler_start(&pass->resampler, block->rate, err);
}

bool audio_read(Audio *audio, float *samples, size_t wanted, size_t *count, Error *err)
{
    Pass *pass = &audio->pass;
    for (*count = 0; *count < wanted && !pass->has_ended;) {
        if (pass->ready_start == pass->ready_end && !step(audio, err))
            return false;
        const size_t moved = size_min(wanted - *count, pass->ready_end - pass->ready_start);
        memcpy(samples + *count, audio->ready + pass->ready_start, moved * sizeof *samples);
        pass->ready_start += moved;
        *count += moved;
    }
    return true;
}

/* Finds the length, and what flaws show without decoding, and is then ready to read. */
static bool survey(Audio *audio, const AudioDecoder *decoder, Error *err)
{
    AudioSource *source = &audio->source;
    end_pass(audio);
    audio->decoder = decoder;
    source->stated_seconds = 0;
    source->skims = decoder->can_skim;
    bool ok = audio_rewind(audio, err);
    while (ok && source->skims && !audio->pass.has_last_block)
        ok = next_block(audio, err);
    source->skims = false;
    const double seconds = decoder->can_skim ? source->seconds : source->stated_seconds;
    if (!ok || !source_check_length(source, seconds, err))
        return false;
    audio->length = (size_t)(fmin(seconds, UINT32_MAX) * AUDIO_RATE + 0.5);
    return !decoder->can_skim || audio_rewind(audio, err);
}

static bool convert(Audio *audio, const char *demuxer, Error *err)
{
    AudioSource *source = &audio->source;
    Flaw flaw = FLAW_NONE;
    if (!source_check_length(source, mp4_seconds(source->file), err) ||
        !ffmpeg_convert(source, demuxer, &flaw, err) || !survey(audio, &decoder_sndfile, err))
        return false;
    source->seconds = flaw == FLAW_CUT ? source->stated_seconds : NAN;
    const bool ok = flaw == FLAW_NONE || source_flaw(source, flaw, err);
    source->seconds = 0;
    return ok;
}

static Audio *open_as(const AudioFormat *format, const AudioOptions *options, Error *err)
{
    Audio *audio = mem_alloc(1, sizeof *audio, err);
    if (!audio)
        return NULL;
    audio->source = (AudioSource){
        .file = format->bytes, .descriptor = -1, .name = format->name, .options = *options};
    bool ok = format->decoder && survey(audio, format->decoder, err);
    if (!ok && format->demuxer && (!format->decoder || err->code == ERR_UNSUPPORTED))
        ok = convert(audio, format->demuxer, err);
    if (ok)
        return audio;
    audio_close(audio);
    return NULL;
}

Audio *audio_open(const void *bytes, size_t size, const AudioOptions *options, Error *err)
{
    AudioFormat format;
    return audio_recognise((Span){bytes, size}, &format, err) ? open_as(&format, options, err)
                                                              : NULL;
}

Audio *audio_open_samples(const void *samples, size_t count, const AudioOptions *options,
                          Error *err)
{
    const AudioFormat format = {"raw", &decoder_samples, NULL, {samples, count * sizeof(float)}};
    return open_as(&format, options, err);
}

size_t audio_length(const Audio *audio)
{
    return audio->length;
}

const char *audio_warning(const Audio *audio)
{
    return audio->source.flaw == FLAW_NONE ? NULL : audio->source.warning;
}

void audio_close(Audio *audio)
{
    if (!audio)
        return;
    end_pass(audio);
    if (audio->source.descriptor >= 0)
        close(audio->source.descriptor);
    mem_free(audio);
}
