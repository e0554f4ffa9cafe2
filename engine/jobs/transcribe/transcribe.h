/* The job that turns speech into text: a recording of any length in, timed segments out. */
#pragma once

#include "engine/audio/audio.h"
#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"
#include "engine/text/span.h"

typedef struct {
    /* At its start. The job takes it over, even if it cannot be made, and reads it as it runs. A
     * cancelled job outlives its submitter, so it also takes over what the audio borrows: once that
     * is closed it calls `release(source)`, on any thread, unless `release` is NULL. */
    Audio *audio;
    void *source;
    void (*release)(void *source);
    /* Objects of parameters, each NULL or overriding the one before. Besides those of generation:
     * "language" (a code or an English name; detected if there is none), "task" ("transcribe" or
     * "translate"), "prompt", "return_timestamps" (true, false or "word") and "safeguards". A
     * "temperature" of 0 is the same as none, and a higher one samples. */
    const cJSON *defaults;
    const cJSON *parameters;
    bool stream; /* produce events */
} TranscriptionRequest;

/* Times are in seconds from the start of the recording. */
typedef struct {
    Span text; /* a part of its segment's, with its punctuation and any space before it */
    double start;
    double end;
    float probability; /* the mean of its tokens' */
} TranscriptWord;

typedef struct {
    Span text; /* never blank; as the model wrote it, so usually with a space first */
    double start;
    double end;
    const Token *tokens;            /* with its timestamps */
    const float *log_probabilities; /* of each */
    size_t token_count;
    const TranscriptWord *words; /* under "return_timestamps": "word"; they join to its text */
    size_t word_count;

    /* Of the window that it is from. */
    size_t seek; /* where that starts, in hundredths of a second */
    float temperature;
    float mean_log_probability;
    float compression_ratio;
    float no_speech_probability;
} TranscriptSegment;

typedef struct {
    Span text; /* the segments', without the white space at its start; a NUL follows it */
    const char *language;      /* that is spoken, as "en"; NULL if none was given or heard */
    const char *language_name; /* as "english", or NULL */
    double duration;
    const TranscriptSegment *segments;
    size_t segment_count;
    size_t output_tokens;
    const char *warning; /* audio_warning's, or NULL */
} Transcript;

/* What has just become final. A job's events join to exactly its transcript's text and segments. A
 * segment comes with or after the last of its text, and lives as long as the job. */
typedef struct {
    JobEvent event;
    Span text; /* whole characters, or none */
    const TranscriptSegment *segments;
    size_t segment_count;
} TranscriptionEvent;

/* In seconds of the recording. */
typedef struct {
    double done;
    double total;
} TranscriptionProgress;

/* What a parameter takes, as options_kind says for those of generation. */
ParameterKind transcription_parameter_kind(const char *name);

/* Checks a request and listens to all its audio, in time linear in its length: not for an event
 * loop. The job borrows no parameters, and has no tasks if there is nothing to hear. */
Job *transcription_create(Model *model, const TranscriptionRequest *request, Error *err);

/* Any thread may ask, at any time. */
TranscriptionProgress transcription_progress(const Job *job);

/* For a job that succeeded. It lives as long as the job. */
const Transcript *transcription_result(const Job *job);
