#include "api/transcript_formats.h"

#include <strings.h>

#include "api/codec/json_writer.h"
#include "api/parameters.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"

bool transcript_format_named(const char *name, TranscriptFormat *out, Error *err)
{
    static const char *const names[] = {
        [TRANSCRIPT_JSON] = "json", [TRANSCRIPT_VERBOSE_JSON] = "verbose_json",
        [TRANSCRIPT_TEXT] = "text", [TRANSCRIPT_SRT] = "srt",
        [TRANSCRIPT_VTT] = "vtt",
    };
    for (size_t i = 0; name && i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *out = (TranscriptFormat)i;
            return true;
        }
    }
    return !name || error_set(err, ERR_UNSUPPORTED,
                              "the format '%.40s' is not supported; choose json, verbose_json, "
                              "text, srt or vtt",
                              name);
}

bool transcript_prepare(TranscriptFormat format, const Model *model, cJSON *parameters, Error *err)
{
    const bool wants_words = transcript_format_is_subtitles(format) &&
                             model_transcriber(model)->alignment_heads > 0 &&
                             !json_get(parameters, "return_timestamps");
    return !wants_words ||
           parameters_set(parameters, "return_timestamps", cJSON_CreateString("word"), err);
}

static bool put_caption(Captions *captions, const TranscriptSegment *segment, Buffer *out,
                        Error *err)
{
    const size_t count = segment->word_count;
    if (count == 0)
        return captions_add(captions, &(TimedText){segment->text, segment->start, segment->end}, 1,
                            out, err);
    TimedText *words = mem_alloc(count, sizeof *words, err);
    for (size_t i = 0; words && i < count; i++) {
        const TranscriptWord *word = &segment->words[i];
        words[i] = (TimedText){word->text, word->start, word->end};
    }
    const bool ok = words && captions_add(captions, words, count, out, err);
    mem_free(words);
    return ok;
}

bool transcript_put_captions(Captions *captions, const TranscriptSegment *segments, size_t count,
                             Buffer *out, Error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!put_caption(captions, &segments[i], out, err))
            return false;
    }
    return true;
}

static void put_text(Buffer *out, const char *key, Span text)
{
    json_put_key(out, key);
    json_put_string(out, text.data, text.size);
}

static void put_float(Buffer *out, const char *key, float value)
{
    json_put_key(out, key);
    json_put_float(out, value);
}

static void put_times(Buffer *out, double start, double end)
{
    buffer_printf(out, ",\"start\":%.2f,\"end\":%.2f", start, end);
}

void transcript_put_segments(const TranscriptSegment *segments, size_t count, size_t first_id,
                             Buffer *out)
{
    json_put_key(out, "segments");
    buffer_append_text(out, "[");
    for (size_t i = 0; i < count; i++) {
        const TranscriptSegment *segment = &segments[i];
        json_put_comma(out);
        buffer_printf(out, "{\"id\":%zu,\"seek\":%zu", first_id + i, segment->seek);
        put_times(out, segment->start, segment->end);
        put_text(out, "text", segment->text);
        buffer_append_text(out, ",\"tokens\":[");
        for (size_t token = 0; token < segment->token_count; token++) {
            json_put_comma(out);
            json_put_integer(out, segment->tokens[token]);
        }
        buffer_append_text(out, "]");
        put_float(out, "temperature", segment->temperature);
        put_float(out, "avg_logprob", segment->mean_log_probability);
        put_float(out, "compression_ratio", segment->compression_ratio);
        put_float(out, "no_speech_prob", segment->no_speech_probability);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void put_words(const Transcript *transcript, Buffer *out)
{
    buffer_append_text(out, ",\"words\":[");
    for (size_t i = 0; i < transcript->segment_count; i++) {
        const TranscriptSegment *segment = &transcript->segments[i];
        for (size_t at = 0; at < segment->word_count; at++) {
            const TranscriptWord *word = &segment->words[at];
            json_put_comma(out);
            buffer_append_text(out, "{");
            put_text(out, "word", span_trim(word->text));
            put_times(out, word->start, word->end);
            put_float(out, "probability", word->probability);
            buffer_append_text(out, "}");
        }
    }
    buffer_append_text(out, "]");
}

void transcript_put_members(const Transcript *transcript, TranscriptFormat format, const char *task,
                            Buffer *out)
{
    put_text(out, "text", transcript->text);
    if (format == TRANSCRIPT_VERBOSE_JSON) {
        json_put_member(out, "task", task);
        json_put_member(out, "language", transcript->language ? transcript->language_name : "");
        buffer_printf(out, ",\"duration\":%.2f", transcript->duration);
        transcript_put_segments(transcript->segments, transcript->segment_count, 0, out);
        /* With no segments, a client that asked for words still finds its list. */
        if (transcript->segment_count == 0 || transcript->segments[0].word_count > 0)
            put_words(transcript, out);
    }
    if (transcript->warning) {
        buffer_append_text(out, ",\"warnings\":[");
        json_put_text(out, transcript->warning);
        buffer_append_text(out, "]");
    }
}
