#include <math.h>

#include "api/codec/json_writer.h"
#include "api/openai/audio.h"
#include "api/openai/token_logprob.h"
#include "engine/text/tokenizer/spellings.h"

enum {
    BYTES_FOR_TOKEN = 40
};

static bool start_transcription(Exchange *exchange, Error *err)
{
    return openai_read_audio_request(exchange, exchange->state, err);
}

static bool start_translation(Exchange *exchange, Error *err)
{
    AudioReply *reply = exchange->state;
    reply->translates = true;
    return openai_read_audio_request(exchange, reply, err);
}

static void put_event(Exchange *exchange, const JobEvent *job_event)
{
    const TranscriptionEvent *event = (const TranscriptionEvent *)job_event;
    AudioReply *reply = exchange->state;
    Buffer *out = &exchange->reply.body;
    const bool has_segments = reply->format == TRANSCRIPT_VERBOSE_JSON && event->segment_count > 0;
    if (event->text.size == 0 && !has_segments)
        return;
    buffer_append_text(out, "{\"type\":\"transcript.text.delta\",\"delta\":");
    json_put_string(out, event->text.size > 0 ? event->text.data : "", event->text.size);
    if (has_segments)
        transcript_put_segments(event->segments, event->segment_count, reply->streamed_segments,
                                out);
    reply->streamed_segments += event->segment_count;
    buffer_append_text(out, "}");
}

/* Timestamps are left out. A character of several tokens is the text of the last of them. */
static bool put_segment_logprobs(const Tokenizer *tokenizer, TextStream *stream,
                                 const TranscriptSegment *segment, Buffer *out, Error *err)
{
    size_t end = segment->token_count;
    while (end > 0 && !tokenizer_spells(tokenizer, segment->tokens[end - 1]))
        end--;
    Buffer text = {0};
    bool ok = true;
    text_stream_restart(stream, true);
    for (size_t at = 0; ok && at < end; at++) {
        if (!tokenizer_spells(tokenizer, segment->tokens[at]))
            continue;
        buffer_resize(&text, 0);
        ok = text_stream_push(stream, &segment->tokens[at], 1, at + 1 == end, &text, err);
        open_token_logprob(out, (Span){buffer_text(&text), text.size},
                           segment->log_probabilities[at]);
        buffer_append_text(out, "}");
    }
    buffer_free(&text);
    return ok;
}

static bool put_logprobs(const Model *model, const Transcript *transcript, Buffer *out, Error *err)
{
    const Tokenizer *tokenizer = model_transcriber(model)->generator->output_tokenizer;
    TextStream *stream = text_stream_open(tokenizer, err);
    bool ok = stream != NULL;
    buffer_append_text(out, ",\"logprobs\":[");
    for (size_t i = 0; ok && i < transcript->segment_count; i++)
        ok = put_segment_logprobs(tokenizer, stream, &transcript->segments[i], out, err);
    buffer_append_text(out, "]");
    text_stream_close(stream);
    return ok;
}

static bool put_json(Exchange *exchange, const Transcript *transcript, Error *err)
{
    const AudioReply *reply = exchange->state;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, exchange->streams ? "{\"type\":\"transcript.text.done\"" : "{");
    transcript_put_members(transcript, reply->format,
                           reply->translates ? "translate" : "transcribe", out);
    if (reply->has_logprobs && !put_logprobs(exchange->served.model, transcript, out, err))
        return false;
    if (!exchange->streams)
        buffer_printf(out, ",\"usage\":{\"type\":\"duration\",\"seconds\":%.0f}",
                      ceil(transcript->duration));
    buffer_append_text(out, exchange->streams ? "}" : "}\n");
    return true;
}

static bool put_subtitles(const Transcript *transcript, bool is_vtt, Buffer *out, Error *err)
{
    Captions captions = {.is_vtt = is_vtt};
    captions_begin(&captions, transcript->warning, out);
    const bool ok = transcript_put_captions(&captions, transcript->segments,
                                            transcript->segment_count, out, err);
    captions_end(&captions, transcript->duration, out);
    captions_free(&captions);
    return ok;
}

static bool finish(Exchange *exchange, Error *err)
{
    const TranscriptFormat format = ((const AudioReply *)exchange->state)->format;
    const Transcript *transcript = transcription_result(exchange->job);
    Reply *reply = &exchange->reply;
    if (exchange->streams || format == TRANSCRIPT_JSON || format == TRANSCRIPT_VERBOSE_JSON)
        return put_json(exchange, transcript, err);

    const char *warning = transcript->warning;
    if (warning && !(warning = arena_copy(&exchange->arena, warning, strlen(warning), err)))
        return false;
    reply_set_header(reply, "X-Warning", warning);
    reply_set_header(reply, "Content-Type",
                     format == TRANSCRIPT_VTT ? "text/vtt; charset=utf-8"
                                              : "text/plain; charset=utf-8");
    reply_set_header(reply, "X-Content-Type-Options", "nosniff");
    if (format != TRANSCRIPT_TEXT)
        return put_subtitles(transcript, format == TRANSCRIPT_VTT, &reply->body, err);
    buffer_printf(&reply->body, "%s\n", transcript->text.data);
    return true;
}

static size_t reply_cost(const Exchange *exchange)
{
    return transcription_result(exchange->job)->output_tokens * BYTES_FOR_TOKEN;
}

const Handler handler_openai_transcriptions = {.state_size = sizeof(AudioReply),
                                               .start = start_transcription,
                                               .reply_cost = reply_cost,
                                               .finish = finish,
                                               .event = put_event};
const Handler handler_openai_translations = {.state_size = sizeof(AudioReply),
                                             .start = start_translation,
                                             .reply_cost = reply_cost,
                                             .finish = finish,
                                             .event = put_event};
