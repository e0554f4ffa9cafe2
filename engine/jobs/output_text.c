#include "engine/jobs/output_text.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

static bool is_special(const OutputText *output, Token token)
{
    return output->tokenizer && tokenizer_is_special(output->tokenizer, token) &&
           !tokenizer_is_unknown(output->tokenizer, token);
}

/* The tokens that end after an unknown one's mark move with the text that takes its place. */
static void move_details(void *context, size_t at, size_t size)
{
    TokenDetails *details = context;
    for (size_t i = details->count; i > 0 && details->items[i - 1].text_size > at; i--) {
        TokenDetail *detail = &details->items[i - 1];
        detail->text_size = (uint32_t)(detail->text_size + size - strlen(REPLACEMENT_CHAR));
    }
}

static bool push(OutputText *output, const Token *tokens, size_t count, bool last, Error *err)
{
    const size_t from = output->text.size;
    if (!text_stream_push(output->stream, tokens, count, last, &output->text, err))
        return false;
    unknown_filler_pass(&output->filler, &output->text, from, last, move_details, &output->details);
    return true;
}

/* Describes the likeliest tokens to follow those read. Their texts lie in `texts`. */
static bool describe_top(const OutputText *output, const StepDetail *step, TopToken *out,
                         Buffer *texts, Error *err)
{
    for (size_t i = 0; i < step->top_count; i++) {
        const Token id = step->top[i].token;
        const size_t start = texts->size;
        if (output->stream && !text_stream_preview(output->stream, id, texts, err))
            return false;
        out[i] = (TopToken){.id = id,
                            .log_probability = step->top[i].rank,
                            .text.size = texts->size - start,
                            .is_special = is_special(output, id)};
    }
    const char *text = buffer_text(texts);
    for (size_t i = 0; i < step->top_count; text += out[i++].text.size)
        out[i].text.data = text;
    return true;
}

/* Reads one token, to see how far it takes the text. */
static bool read_detail(OutputText *output, Token token, const StepDetail *step, Error *err)
{
    TopToken top[MAX_TOP_LOGPROBS];
    Buffer texts = {0};
    size_t held = 0;
    bool ok = describe_top(output, step, top, &texts, err);
    if (ok && output->stream)
        ok = push(output, &token, 1, false, err) &&
             text_stream_held_size(output->stream, &held, err);
    held += unknown_filler_held_size(&output->filler);
    const TokenDetail detail = {.log_probability = step->log_probability,
                                .text_size = (uint32_t)(output->text.size + held),
                                .is_special = is_special(output, token),
                                .top = top,
                                .top_count = step->top_count};
    ok = ok && token_details_append(&output->details, &detail, 1, err);
    buffer_free(&texts);
    return ok;
}

static bool read_tokens(OutputText *output, Hypothesis hypothesis, bool last, Error *err)
{
    if (output->tokenizer && !output->stream) {
        buffer_append_text(&output->text, output->lead ? output->lead : "");
        output->stop = constraints_stop_scan(output->constraints);
        output->stream = text_stream_open(output->tokenizer, err);
        if (!output->stream)
            return false;
        text_stream_mark_unknown(output->stream);
        text_stream_restart(output->stream, output->follows_text);
    }
    size_t read = output->tokens_read;
    for (; hypothesis.details && read < hypothesis.length; read++) {
        if (!read_detail(output, hypothesis.tokens[read], &hypothesis.details[read], err))
            return false;
    }
    output->tokens_read = hypothesis.length;
    return !output->stream ||
           push(output, hypothesis.tokens + read, hypothesis.length - read, last, err);
}

/* How much of the text is sure to come before any stop string. */
static size_t size_before_stop(OutputText *output, bool is_all)
{
    const Automaton *stops = output->constraints->stops;
    const Span text = {buffer_text(&output->text), output->text.size};
    AutomatonScan *scan = &output->stop;
    if (!stops)
        return text.size;
    automaton_scan(stops, scan, span_from(text, scan->size));
    if (!is_all)
        return automaton_clear_size(stops, scan);
    return scan->found ? scan->first : text.size;
}

static bool give(OutputText *output, Hypothesis hypothesis, size_t tokens, size_t bytes,
                 Sequence *out, Error *err)
{
    const size_t first_token = output->tokens_given;
    const size_t first_byte = output->bytes_given;
    output->tokens_given = tokens;
    output->bytes_given = bytes;
    if (bytes > first_byte)
        buffer_append(&out->text, output->text.data + first_byte, bytes - first_byte);
    return buffer_check(&out->text, err) &&
           token_list_append(&out->tokens, hypothesis.tokens + first_token, tokens - first_token,
                             err);
}

/* Gives each token whose text lies within `size`. A later token may have respaced that text. */
static bool give_details(OutputText *output, Hypothesis hypothesis, size_t size, bool is_all,
                         Sequence *out, Error *err)
{
    const char *text = buffer_text(&output->text);
    for (size_t i = output->tokens_given; i < hypothesis.length; i++) {
        const bool is_last = i + 1 == hypothesis.length;
        TokenDetail detail = output->details.items[i];
        size_t end = size_max(detail.text_size, output->bytes_given);
        const bool may_end = is_last && hypothesis.finish_reason != FINISH_NOT_YET;
        if (!is_all && (end > size || may_end))
            break;
        end = is_all && is_last ? size : size_min(end, size);
        while (end < size && (text[end] & 0xC0) == 0x80)
            end++;
        detail.text_size = (uint32_t)(end - output->bytes_given);
        if (!token_details_append(&out->details, &detail, 1, err) ||
            !give(output, hypothesis, i + 1, end, out, err))
            return false;
    }
    return true;
}

bool output_text_extend(OutputText *output, Hypothesis hypothesis, OutputPart how, Sequence *out,
                        Error *err)
{
    if (!read_tokens(output, hypothesis, how != OUTPUT_SETTLED, err))
        return false;
    const bool is_all = how == OUTPUT_ALL;
    /* An output that ends with its prefix has no token to bring that prefix's final space. */
    if (is_all && output->text.size + 1 == output->constraints->prefix_space_end)
        buffer_append_text(&output->text, " ");
    if (!buffer_check(&output->text, err))
        return false;
    const size_t size = size_before_stop(output, is_all);
    if (hypothesis.details && !give_details(output, hypothesis, size, is_all, out, err))
        return false;
    const bool waits_for_tokens = hypothesis.details && !is_all;
    return waits_for_tokens || give(output, hypothesis, hypothesis.length, size, out, err);
}

void output_text_free(OutputText *output)
{
    text_stream_close(output->stream);
    unknown_filler_free(&output->filler);
    buffer_free(&output->text);
    token_details_free(&output->details);
}
