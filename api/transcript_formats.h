/* A transcript in OpenAI's formats, for its routes and for beamd transcribe. */
#pragma once

#include "engine/documents/subtitles/captions.h"
#include "engine/jobs/transcribe/transcribe.h"

typedef enum {
    TRANSCRIPT_JSON,
    TRANSCRIPT_VERBOSE_JSON,
    TRANSCRIPT_TEXT,
    TRANSCRIPT_SRT,
    TRANSCRIPT_VTT,
} TranscriptFormat;

/* Leaves *out as it is when `name` is NULL. */
bool transcript_format_named(const char *name, TranscriptFormat *out, Error *err);

static inline bool transcript_format_is_subtitles(TranscriptFormat format)
{
    return format == TRANSCRIPT_SRT || format == TRANSCRIPT_VTT;
}

/* Asks for word times, which subtitles are cut by, unless the parameters say or the model cannot.
 */
bool transcript_prepare(TranscriptFormat format, const Model *model, cJSON *parameters, Error *err);

bool transcript_put_captions(Captions *captions, const TranscriptSegment *segments, size_t count,
                             Buffer *out, Error *err);

/* The member "segments", numbered from `first_id`. */
void transcript_put_segments(const TranscriptSegment *segments, size_t count, size_t first_id,
                             Buffer *out);

/* The members of either format of JSON, into an object that is open. */
void transcript_put_members(const Transcript *transcript, TranscriptFormat format, const char *task,
                            Buffer *out);
