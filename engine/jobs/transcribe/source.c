/* How a recording is divided. With safeguards its windows end in pauses, so each can be searched
 * alone. Without, each starts where the output of the last one ended, as in transformers. */
#include <math.h>

#include "engine/base/memory.h"
#include "engine/jobs/transcribe/source.h"

/* Without safeguards a short recording is made one window long, with silence. */
static size_t padded_length(const Source *source)
{
    const size_t least = source->settings->transcriber->window_frames * FRAME_SAMPLES;
    return size_max(source->recording.length, least);
}

Frames source_next_window(const Source *source, size_t from)
{
    const Activity *activity = &source->recording.activity;
    const size_t most = source->settings->transcriber->window_frames;
    if (!source->settings->safeguards) {
        const size_t end = padded_length(source) / FRAME_SAMPLES;
        return (Frames){size_min(from, end), size_min(from + most, end)};
    }
    if (source->has_timestamps)
        return activity_next_window(activity, from, most);
    return activity_surround(activity, (Frames){from, most});
}

Excerpt source_excerpt(const Source *source, Frames frames)
{
    const size_t reach = source->settings->safeguards ? 0 : FRAME_REACH;
    const size_t start = frames.start * FRAME_SAMPLES;
    const size_t end = size_min(frames.end * FRAME_SAMPLES + reach, source->recording.length);
    const size_t first = size_min(start - size_min(start, reach), end);
    return (Excerpt){.first = first, .count = end - first};
}

bool source_write_features(Source *source, Frames frames, size_t most, const Excerpt *excerpt,
                           const Workspace *workspace, float *out, Error *err)
{
    const size_t bins = source->settings->transcriber->mel_bins;
    Signal signal = {excerpt, 0, padded_length(source)};
    float own_peak = -INFINITY, *peak = &source->peak;
    if (source->settings->safeguards) {
        frames.end = frames.start + most;
        signal = (Signal){excerpt, excerpt->first, frames.end * FRAME_SAMPLES};
        peak = &own_peak;
    }
    if (!mel_spectrogram(&signal, frames, bins, workspace->kernels, workspace->team, out, peak,
                         err))
        return false;
    const size_t count = (frames.end - frames.start) * bins;
    mel_normalize(out, count, *peak);
    memset(out + count, 0, (most * bins - count) * sizeof *out);
    return true;
}

static bool find_peak(Source *source, Error *err)
{
    const Transcriber *transcriber = source->settings->transcriber;
    const Workspace alone = {.kernels = kernels_available(0)};
    float *features =
        mem_alloc(transcriber->window_frames, transcriber->mel_bins * sizeof(float), err);
    Excerpt last = {0};
    bool ok = features != NULL;
    for (Frames frames = source_next_window(source, 0); ok && frames.start < frames.end;
         frames = source_next_window(source, frames.end)) {
        Excerpt excerpt = source_excerpt(source, frames);
        ok = excerpt_inherit(&excerpt, &last, err) &&
             recording_fill(&source->recording, &excerpt, err) &&
             source_write_features(source, frames, transcriber->window_frames, &excerpt, &alone,
                                   features, err);
        excerpt_free(&last);
        last = excerpt;
    }
    excerpt_free(&last);
    mem_free(features);
    return ok;
}

bool source_open(Source *source, const SpeechSettings *settings, Audio *audio, Error *err)
{
    const size_t most = settings->transcriber->window_frames;
    const size_t long_length = (most + 1) * FRAME_SAMPLES;
    *source = (Source){.settings = settings, .recording.audio = audio, .peak = -INFINITY};
    if (!recording_hear(&source->recording, long_length, err))
        return false;
    const bool is_long = source->recording.length >= long_length;
    if (is_long && settings->whole_constraint)
        return error_set(err, ERR_INVALID,
                         "'%s' is about a whole output, so it takes up to %g seconds of audio, not "
                         "%.1f; to suggest words for a long recording, put them in 'prompt'",
                         settings->whole_constraint, (double)most / SECOND,
                         (double)source->recording.length / AUDIO_RATE);
    source->has_timestamps = is_long || (settings->wants_timestamps && !settings->whole_constraint);
    source->largest_pass = speech_settings_spec(settings, source->has_timestamps);
    return settings->safeguards || !is_long || find_peak(source, err);
}
