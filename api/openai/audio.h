/* /v1/audio/transcriptions and /v1/audio/translations. */
#pragma once

#include "api/http/exchange.h"
#include "api/transcript_formats.h"

/* What a reply needs to know of its request. */
typedef struct {
    TranscriptFormat format;
    bool translates;
    bool has_logprobs;
    size_t streamed_segments;
} AudioReply;

/* Sets exchange->job, which takes over the body. `reply->translates` is already set. */
bool openai_read_audio_request(Exchange *exchange, AudioReply *reply, Error *err);
