#include "engine/jobs/transcribe/segments.h"

#include <math.h>
#include <zlib.h>

#include "engine/base/memory.h"
#include "engine/text/letters.h"

/* Marks that belong to the word before them, even after a space. */
#define CLOSING_MARKS ".,!?:;)]}%»”…。，！？：；、」』）"

typedef struct {
    const Window *window;
    const Output *output;
    TextStream *stream;
    Buffer text;       /* of one passage */
    size_t *text_ends; /* in that, by token */
    Error *err;
} Writer;

static bool writer_open(Writer *writer, const Window *window, const Output *output, Error *err)
{
    const Tokenizer *tokenizer = window->source->settings->search.generator->output_tokenizer;
    *writer = (Writer){.window = window,
                       .output = output,
                       .stream = text_stream_open(tokenizer, err),
                       .text_ends = mem_alloc(output->count, sizeof *writer->text_ends, err),
                       .err = err};
    return writer->stream && writer->text_ends;
}

static void writer_close(Writer *writer)
{
    text_stream_close(writer->stream);
    buffer_free(&writer->text);
    free(writer->text_ends);
}

static bool has_letter_or_digit(Span text)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        if (char_is_letter(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_ND)
            return true;
    }
    return false;
}

/* Gives an empty text for a blank one and, with safeguards, for one of punctuation alone. */
static bool decode(Writer *writer, const Passage *passage, bool is_whole, Span *out)
{
    Buffer *text = &writer->text;
    buffer_resize(text, 0);
    text_stream_restart(writer->stream, true);
    for (size_t i = passage->first; i < passage->end; i++) {
        if (!text_stream_push(writer->stream, &writer->output->tokens[i], 1,
                              is_whole && i + 1 == passage->end, text, writer->err))
            return false;
        writer->text_ends[i] = text->size;
    }
    *out = (Span){buffer_text(text), text->size};
    if (writer->window->source->settings->safeguards ? !has_letter_or_digit(*out)
                                                     : span_is_blank(*out))
        out->size = 0;
    return true;
}

bool segments_write_text(const Window *window, const Output *output, bool is_whole, Buffer *out,
                         Error *err)
{
    Writer writer;
    bool ok = writer_open(&writer, window, output, err);
    for (size_t i = 0; ok && i < window->kept.count; i++) {
        Span text;
        ok = decode(&writer, &window->kept.items[i], is_whole || i + 1 < window->kept.count, &text);
        if (ok)
            buffer_append(out, text.data, text.size);
    }
    writer_close(&writer);
    return ok && buffer_check(out, err);
}

/* With safeguards, times leave out the silence at each end, and stay within the window. */
static void set_times(const Window *window, Frames frames, double *start, double *end)
{
    const Recording *recording = &window->source->recording;
    double latest = INFINITY;
    if (window->source->settings->safeguards) {
        frames.end = size_min(frames.end, window->frames.end);
        frames.start = size_min(frames.start, frames.end);
        const Frames sound = activity_trim(&recording->activity, frames);
        frames = sound.start < sound.end ? sound : frames;
        latest = (double)recording->length / AUDIO_RATE;
    }
    *start = fmin((double)frames.start / SECOND, latest);
    *end = fmin((double)frames.end / SECOND, latest);
}

/* Whether a word ends where the rest of its segment begins. */
static bool is_word_end(Span word, Span rest, bool has_spaces)
{
    const size_t next = spaces_end(rest, 0);
    if (!has_letter_or_digit(word) || !has_letter_or_digit(rest) || (has_spaces && next == 0))
        return false;
    const Span marks = span_of(CLOSING_MARKS);
    return span_find(marks, 0, span_slice(rest, next, char_end(rest, next))) == marks.size;
}

static TranscriptWord make_word(const Window *window, Span text, size_t first, size_t end)
{
    TranscriptWord word = {.text = text};
    const size_t start = first > 0 ? window->token_ends[first - 1] : window->frames.start;
    set_times(window, (Frames){start, window->token_ends[end - 1]}, &word.start, &word.end);
    for (size_t i = first; i < end; i++)
        word.probability += expf(window->details[i].log_probability) / (float)(end - first);
    return word;
}

static bool add_words(const Writer *writer, const Passage *passage, Arena *arena,
                      TranscriptSegment *segment)
{
    const Window *window = writer->window;
    const SpeechSettings *settings = window->source->settings;
    const bool has_spaces =
        settings->translates || spoken_language_has_spaces(window->guess.language);
    size_t first = passage->first, last = passage->end - 1;
    while (first < last && window->tokens[first] >= settings->timestamps.first)
        first++;
    while (first < last && window->tokens[last] >= settings->timestamps.first)
        last--;
    TranscriptWord *words = arena_alloc(arena, last + 1 - first, sizeof *words, writer->err);
    segment->words = words;
    for (size_t i = first, start = 0; words && i <= last; i++) {
        const size_t end = i == last ? segment->text.size : writer->text_ends[i];
        const Span word = span_slice(segment->text, start, end);
        if (i < last && !is_word_end(word, span_from(segment->text, end), has_spaces))
            continue;
        words[segment->word_count++] = make_word(window, word, first, i + 1);
        first = i + 1;
        start = end;
    }
    if (words && settings->safeguards) {
        segment->start = words[0].start;
        segment->end = words[segment->word_count - 1].end;
    }
    return words != NULL;
}

static bool fill_segment(const Writer *writer, const Passage *passage, Span text, Arena *arena,
                         TranscriptSegment *segment)
{
    const Window *window = writer->window;
    const size_t count = segment->token_count = passage->end - passage->first;
    float *scores = arena_alloc(arena, count, sizeof *scores, writer->err);
    segment->log_probabilities = scores;
    segment->text = (Span){arena_copy(arena, text.data, text.size, writer->err), text.size};
    segment->tokens =
        arena_copy(arena, window->tokens + passage->first, count * sizeof(Token), writer->err);
    if (!scores || !segment->text.data || !segment->tokens)
        return false;
    for (size_t i = 0; i < count; i++)
        scores[i] = window->details[passage->first + i].log_probability;
    set_times(window, passage->frames, &segment->start, &segment->end);
    return !window->source->settings->wants_words || add_words(writer, passage, arena, segment);
}

static bool measure_compression(Span text, float *ratio, Error *err)
{
    uLongf size = compressBound(text.size);
    Bytef *packed = mem_alloc(size, 1, err);
    const bool ok = packed && compress(packed, &size, (const Bytef *)text.data, text.size) == Z_OK;
    free(packed);
    *ratio = (float)text.size / (float)size;
    return ok || error_set(err, ERR_NO_MEMORY, "out of memory");
}

bool segments_make(const Window *window, Span text, Arena *arena, TranscriptSegment **out,
                   size_t *count, Error *err)
{
    TranscriptSegment common = {.seek = window->frames.start,
                                .temperature = window->temperature,
                                .mean_log_probability =
                                    output_mean(&window->output, window->output.count),
                                .no_speech_probability = window->probe.no_speech};
    *out = arena_alloc(arena, window->kept.count, sizeof **out, err);
    *count = 0;
    Writer writer;
    bool ok = writer_open(&writer, window, &window->output, err) && *out &&
              measure_compression(span_trim(text), &common.compression_ratio, err);
    for (size_t i = 0; ok && i < window->kept.count; i++) {
        const Passage *passage = &window->kept.items[i];
        Span own;
        ok = decode(&writer, passage, true, &own);
        if (ok && own.size > 0) {
            (*out)[*count] = common;
            ok = fill_segment(&writer, passage, own, arena, &(*out)[(*count)++]);
        }
    }
    writer_close(&writer);
    return ok;
}
