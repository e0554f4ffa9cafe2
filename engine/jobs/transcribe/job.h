/* A job of several recordings, as a tensor brings them. */
#pragma once

#include "engine/jobs/transcribe/transcript.h"

/* Leaves the request's audio, and takes over its source unless it fails. */
Job *transcription_begin(Model *model, const TranscriptionRequest *request, size_t recordings,
                         Error *err);

/* Takes over each recording in turn. After the last, the job can be submitted. */
bool transcription_add(Job *job, Audio *audio, Error *err);

size_t transcription_count(const Job *job);
const TranscriptWriter *transcription_writer(const Job *job, size_t recording);
