/* One recording of a request: what its windows are, and what they share. */
#pragma once

#include "engine/jobs/transcribe/mel.h"
#include "engine/jobs/transcribe/settings.h"

typedef struct {
    const SpeechSettings *settings;
    Recording recording;
    bool has_timestamps;
    SearchSpec largest_pass;
    float peak; /* without safeguards: of all its spectrogram, once the first window is read */
} Source;

/* Takes over the audio, and hears it through. Free the recording even if this fails. */
bool source_open(Source *source, const SpeechSettings *settings, Audio *audio, Error *err);

/* The first window from that frame on; empty when there is none. */
Frames source_next_window(const Source *source, size_t from);

/* The samples that a window needs, still to be filled. */
Excerpt source_excerpt(const Source *source, Frames frames);

/* Writes a window's features, filled up to [most, mel bins]. */
bool source_write_features(Source *source, Frames frames, size_t most, const Excerpt *excerpt,
                           const Workspace *workspace, float *out, Error *err);
