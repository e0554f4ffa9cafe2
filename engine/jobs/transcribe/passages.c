#include "engine/jobs/transcribe/passages.h"

#include "engine/base/sizes.h"

enum {
    TIMESTAMP_FRAMES = 2
};

float output_mean(const Output *output, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += output->details[i].log_probability;
    return count > 0 ? sum / (float)count : 0;
}

/* Text stands for the window's start. */
static size_t frame_of(Token token, Token first_timestamp, Frames window)
{
    const size_t index = token > first_timestamp ? (size_t)(token - first_timestamp) : 0;
    return window.start + TIMESTAMP_FRAMES * index;
}

void passages_find(Passages *out, const Output *output, Token first_timestamp, Frames window)
{
    const Token *tokens = output->tokens;
    const size_t count = output->count - output->has_ended;
    out->count = 0;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && tokens[end] < first_timestamp;)
            end++;
        const bool is_closed = end < count;
        if (!is_closed && end == first + 1 && tokens[first] >= first_timestamp)
            return;
        const Frames frames = {frame_of(tokens[first], first_timestamp, window),
                               is_closed ? frame_of(tokens[end++], first_timestamp, window)
                                         : window.end};
        out->items[out->count++] = (Passage){first, end, frames, is_closed};
    }
}

static void add_closed(Passages *out, const Output *output, size_t end, Token first_timestamp,
                       Frames window)
{
    const size_t first = out->count > 0 ? out->items[out->count - 1].end : 0;
    const size_t start = frame_of(output->tokens[first], first_timestamp, window);
    const size_t close = frame_of(output->tokens[end - 1], first_timestamp, window);
    out->items[out->count++] = (Passage){first, end, {start, size_max(start, close)}, true};
}

size_t passages_find_finished(Passages *out, const Output *output, Token first_timestamp,
                              Frames window)
{
    const Token *tokens = output->tokens;
    const size_t count = output->count - output->has_ended;
    Token last_timestamp = first_timestamp;
    out->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < first_timestamp)
            continue;
        last_timestamp = tokens[i];
        if (i > 0 && tokens[i - 1] >= first_timestamp)
            add_closed(out, output, i, first_timestamp, window);
    }
    if (out->count == 0) {
        const size_t end = frame_of(last_timestamp, first_timestamp, window);
        const size_t latest = window.end - (window.end - window.start) % TIMESTAMP_FRAMES;
        const Frames frames = {window.start, end > window.start ? end : latest};
        out->items[out->count++] = (Passage){0, count, frames, false};
        return window.end;
    }
    if (tokens[count - 1] >= first_timestamp && tokens[count - 2] < first_timestamp) {
        add_closed(out, output, count, first_timestamp, window);
        return window.end;
    }
    Passage *last = &out->items[out->count - 1];
    const size_t resume = frame_of(tokens[last->end++ - 1], first_timestamp, window);
    return resume > window.start ? resume : window.end;
}
