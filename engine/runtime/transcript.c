#include "engine/runtime/transcript.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

bool token_details_append(TokenDetails *list, const TokenDetail *items, size_t count, Error *err)
{
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        list->items[list->count++] = items[i];
    return true;
}

/* Reads tokens one by one, to see how far each takes the text. */
static bool mark_ends(Transcript *transcript, Hypothesis hypothesis, Error *err)
{
    if (!ARRAY_RESERVE(transcript->ends, transcript->ends_capacity, hypothesis.length, err))
        return false;
    for (; transcript->tokens_read < hypothesis.length; transcript->tokens_read++) {
        const Token *token = &hypothesis.tokens[transcript->tokens_read];
        size_t held = 0;
        if (transcript->stream &&
            !(text_stream_push(transcript->stream, token, 1, false, &transcript->text, err) &&
              text_stream_held_size(transcript->stream, &held, err)))
            return false;
        transcript->ends[transcript->tokens_read] = transcript->text.size + held;
    }
    return true;
}

static bool read_tokens(Transcript *transcript, Hypothesis hypothesis, bool last, Error *err)
{
    if (transcript->tokenizer && !transcript->stream) {
        buffer_append_text(&transcript->text, transcript->lead ? transcript->lead : "");
        transcript->stop = constraints_stop_scan(transcript->constraints);
        transcript->stream = text_stream_open(transcript->tokenizer, err);
        if (!transcript->stream)
            return false;
    }
    if (hypothesis.log_probabilities && !mark_ends(transcript, hypothesis, err))
        return false;
    const size_t read = transcript->tokens_read;
    transcript->tokens_read = hypothesis.length;
    return !transcript->stream ||
           text_stream_push(transcript->stream, hypothesis.tokens + read, hypothesis.length - read,
                            last, &transcript->text, err);
}

/* How much of the text is sure to come before any stop string. */
static size_t size_before_stop(Transcript *transcript, bool is_all)
{
    const Finder *stops = transcript->constraints->stops;
    const Span text = {buffer_text(&transcript->text), transcript->text.size};
    FinderScan *scan = &transcript->stop;
    if (!stops)
        return text.size;
    finder_scan(stops, scan, span_from(text, scan->size));
    if (!is_all)
        return finder_clear_size(stops, scan);
    return scan->found ? scan->first : text.size;
}

static bool give(Transcript *transcript, Hypothesis hypothesis, size_t tokens, size_t bytes,
                 Sequence *out, Error *err)
{
    const size_t first_token = transcript->tokens_given;
    const size_t first_byte = transcript->bytes_given;
    transcript->tokens_given = tokens;
    transcript->bytes_given = bytes;
    if (bytes > first_byte)
        buffer_append(&out->text, transcript->text.data + first_byte, bytes - first_byte);
    return buffer_check(&out->text, err) &&
           token_list_append(&out->tokens, hypothesis.tokens + first_token, tokens - first_token,
                             err);
}

/* Gives each token whose text lies within `size`. A later token may have respaced that text. */
static bool give_details(Transcript *transcript, Hypothesis hypothesis, size_t size, bool is_all,
                         Sequence *out, Error *err)
{
    const char *text = buffer_text(&transcript->text);
    for (size_t i = transcript->tokens_given; i < hypothesis.length; i++) {
        const bool is_last = i + 1 == hypothesis.length;
        size_t end = size_max(transcript->ends[i], transcript->bytes_given);
        const bool may_end = is_last && hypothesis.finish_reason != FINISH_NOT_YET;
        if (!is_all && (end > size || may_end))
            break;
        end = is_all && is_last ? size : size_min(end, size);
        while (end < size && (text[end] & 0xC0) == 0x80)
            end++;
        const TokenDetail detail = {
            .log_probability = hypothesis.log_probabilities[i],
            .text_size = (uint32_t)(end - transcript->bytes_given),
            .is_special = transcript->tokenizer &&
                          tokenizer_is_special(transcript->tokenizer, hypothesis.tokens[i])};
        if (!token_details_append(&out->details, &detail, 1, err) ||
            !give(transcript, hypothesis, i + 1, end, out, err))
            return false;
    }
    return true;
}

bool transcript_extend(Transcript *transcript, Hypothesis hypothesis, Transcribing how,
                       Sequence *out, Error *err)
{
    if (!read_tokens(transcript, hypothesis, how != TRANSCRIBE_SETTLED, err))
        return false;
    const bool is_all = how == TRANSCRIBE_ALL;
    /* An output that ends with its prefix has no token to bring that prefix's final space. */
    if (is_all && transcript->text.size + 1 == transcript->constraints->prefix_space_end)
        buffer_append_text(&transcript->text, " ");
    if (!buffer_check(&transcript->text, err))
        return false;
    const size_t size = size_before_stop(transcript, is_all);
    if (hypothesis.log_probabilities &&
        !give_details(transcript, hypothesis, size, is_all, out, err))
        return false;
    const bool waits_for_tokens = hypothesis.log_probabilities && !is_all;
    return waits_for_tokens || give(transcript, hypothesis, hypothesis.length, size, out, err);
}

void transcript_free(Transcript *transcript)
{
    text_stream_close(transcript->stream);
    buffer_free(&transcript->text);
    free(transcript->ends);
}
