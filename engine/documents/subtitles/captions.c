#include "engine/documents/subtitles/captions.h"

#include <math.h>
#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/subtitles/layout.h"
#include "engine/text/letters.h"
#include "engine/text/segment/marks.h"

#define LONGEST_CUE 7.0 /* seconds, like the next four */
#define SHORTEST_CUE 1.0
#define BRIEFEST_CUE 0.1 /* when the next one follows at once */
#define SHORT_PAUSE 0.3
#define LONG_PAUSE 1.5
#define READING_SPEED 17.0 /* columns a second */

/* What a way of cutting costs. A line's columns out of balance cost a quarter each. */
enum {
    COST_OF_CUE = 6,
    COST_OF_EMPTINESS = 12,
    COST_AFTER_CLAUSE = 2,
    COST_AT_PAUSE = 4,
    COST_MID_PHRASE = 9,
    COST_AFTER_SHORT_WORD = 12, /* most are articles and prepositions */
    COST_OF_SPANNED_PAUSE = 40,
    COST_OF_EXTRA_SECOND = 8,
};

/* Text that no line breaks within. */
typedef struct {
    size_t from; /* its bytes in the text */
    size_t to;
    size_t left; /* its columns there */
    size_t right;
    double start;
    double end;
    double break_cost; /* after it */

    /* The best way to cut all the text up to its end, by that way's last cue. */
    double cost;
    size_t first;
    size_t second_line; /* `first` when there is none */
} Word;

typedef struct {
    Buffer text; /* on one line, with single spaces */
    size_t width;
    Word *words;
    size_t count;
    size_t capacity;
    bool saw_space;
    int32_t last_code;
} Words;

/* Scripts with no spaces may break between their letters; Thai and its like only between pieces. */
static bool starts_word(const Words *words, int32_t code, bool starts_piece)
{
    if (words->count == 0)
        return true;
    /* French puts a space before these, which must not start a line. */
    if (words->saw_space)
        return !(code < 0x80 && strchr("?!:;", code)) && code != 0xBB;
    const size_t width = words->width - words->words[words->count - 1].left;
    const bool lacks_spaces = (code >= 0xE00 && code < 0x10A0) || (code >= 0x1780 && code < 0x1800);
    return subtitle_is_wide_letter(code) ||
           (starts_piece && lacks_spaces && char_is_letter(code)) ||
           (width >= USUAL_LINE_WIDTH && utf8proc_charwidth(code) > 0);
}

static double break_cost(const Words *words, double pause)
{
    const Word *word = &words->words[words->count - 1];
    const int32_t last = words->last_code;
    const bool is_short = word->right - word->left <= 3;
    if (mark_is_stop(last) && !(is_short && last == '.')) /* that may be "Mr." */
        return 0;
    if (utf8proc_category(last) == UTF8PROC_CATEGORY_PO && last != '.')
        return COST_AFTER_CLAUSE;
    if (pause >= SHORT_PAUSE)
        return COST_AT_PAUSE;
    return is_short ? COST_AFTER_SHORT_WORD : COST_MID_PHRASE;
}

static bool add_piece(Words *words, const TimedText *piece, Error *err)
{
    const Span text = piece->text;
    const size_t first = spaces_end(text, 0);
    const double pace = (piece->end - piece->start) / (double)size_max(text.size - first, 1);
    for (size_t at = 0, end; at < text.size; at = end) {
        const int32_t code = char_at(text, at);
        end = char_end(text, at);
        if (subtitle_is_gap(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_CC) {
            words->saw_space = words->count > 0;
            continue;
        }
        const double start = piece->start + pace * (double)(at - size_min(first, at));
        const bool is_new = starts_word(words, code, at == 0);
        if (words->saw_space) {
            buffer_append_text(&words->text, " ");
            words->width++;
        }
        if (is_new && !ARRAY_RESERVE(words->words, words->capacity, words->count + 1, err))
            return false;
        if (is_new && words->count > 0) {
            Word *before = &words->words[words->count - 1];
            before->break_cost = break_cost(words, start - before->end);
        }
        if (is_new)
            words->words[words->count++] =
                (Word){.from = words->text.size, .left = words->width, .start = start};
        buffer_append(&words->text, text.data + at, end - at);
        words->width += (size_t)utf8proc_charwidth(code);
        words->saw_space = false;
        words->last_code = code;
        Word *word = &words->words[words->count - 1];
        word->to = words->text.size;
        word->right = words->width;
        word->end = start + pace * (double)(end - at);
    }
    return buffer_check(&words->text, err);
}

static size_t width_of(const Word *words, size_t first, size_t last)
{
    return words[last].right - words[first].left;
}

/* Gives the cost of the best break between two lines, which is infinite if none fits. */
static double wrap(const Word *words, size_t first, size_t last, size_t *second_line)
{
    *second_line = first;
    if (first == last || width_of(words, first, last) <= USUAL_LINE_WIDTH)
        return 0;
    double best = INFINITY;
    for (size_t i = first + 1; i <= last; i++) {
        const size_t upper = width_of(words, first, i - 1), lower = width_of(words, i, last);
        const double cost = fabs((double)upper - (double)lower) / 4 + words[i - 1].break_cost / 2;
        if (size_max(upper, lower) <= USUAL_LINE_WIDTH && cost < best) {
            best = cost;
            *second_line = i;
        }
    }
    return best / 4;
}

static void choose_last_cue(Word *words, size_t last)
{
    const size_t room = 2 * USUAL_LINE_WIDTH + 1;
    Word *word = &words[last];
    word->cost = INFINITY;
    word->first = word->second_line = last;
    double pauses = 0;
    for (size_t first = last + 1; first-- > 0 && last - first < room;) {
        if (first < last && words[first + 1].start - words[first].end > LONG_PAUSE)
            pauses += COST_OF_SPANNED_PAUSE;
        size_t second_line;
        const double emptiness = 1 - (double)width_of(words, first, last) / (double)room;
        const double overtime = fmax(word->end - words[first].start - LONGEST_CUE, 0);
        const double cost = (first > 0 ? words[first - 1].cost : 0) + COST_OF_CUE + pauses +
                            COST_OF_EMPTINESS * emptiness * emptiness +
                            COST_OF_EXTRA_SECOND * overtime + word->break_cost +
                            wrap(words, first, last, &second_line);
        if (isinf(cost))
            break;
        if (cost < word->cost) {
            word->cost = cost;
            word->first = first;
            word->second_line = second_line;
        }
    }
}

static void put_time(const Captions *captions, double seconds, Buffer *out)
{
    const long long time = llround(1000 * seconds);
    buffer_printf(out, "%02lld:%02lld:%02lld%c%03lld", time / 3600000, time / 60000 % 60,
                  time / 1000 % 60, captions->is_vtt ? '.' : ',', time % 1000);
}

/* Writes the held cue, which may stay until `latest`, and gives its end. */
static double release_cue(Captions *captions, double latest, Buffer *out)
{
    if (captions->held.size == 0)
        return 0;
    const double end = fmax(fmin(captions->wanted_end, latest), captions->start + BRIEFEST_CUE);
    captions->count++;
    if (!captions->is_vtt)
        buffer_printf(out, "%zu\n", captions->count);
    put_time(captions, captions->start, out);
    buffer_append_text(out, " --> ");
    put_time(captions, end, out);
    buffer_printf(out, "\n%s\n", buffer_text(&captions->held));
    buffer_resize(&captions->held, 0);
    return end;
}

/* Speech stays text: no tag opens, and no line can be taken for times. SubRip has no escapes. */
static void put_line(Captions *captions, Span line)
{
    for (size_t at = 0; at < line.size; at++) {
        const char byte = line.data[at];
        const char *escape = NULL;
        if (byte == '<')
            escape = captions->is_vtt ? "&lt;" : "\u2039";
        else if (byte == '>')
            escape = captions->is_vtt ? "&gt;" : "\u203A";
        else if (byte == '&' && captions->is_vtt)
            escape = "&amp;";
        buffer_append(&captions->held, escape ? escape : &byte, escape ? strlen(escape) : 1);
    }
    buffer_append_text(&captions->held, "\n");
}

static void add_cue(Captions *captions, const Words *words, size_t last, Buffer *out)
{
    const Word *all = words->words;
    const size_t first = all[last].first, second_line = all[last].second_line;
    const Span text = {words->text.data, words->text.size};
    captions->start = fmax(all[first].start, release_cue(captions, all[first].start, out));
    const double reading = fmax((double)width_of(all, first, last) / READING_SPEED, SHORTEST_CUE);
    captions->wanted_end = fmax(all[last].end, captions->start + reading);
    if (second_line > first)
        put_line(captions, span_slice(text, all[first].from, all[second_line - 1].to));
    put_line(captions, span_slice(text, all[second_line].from, all[last].to));
}

bool captions_add(Captions *captions, const TimedText *pieces, size_t count, Buffer *out,
                  Error *err)
{
    Words words = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_piece(&words, &pieces[i], err);
    size_t *lasts = ok ? mem_alloc(words.count, sizeof *lasts, err) : NULL;
    size_t cues = 0;
    for (size_t i = 0; lasts && i < words.count; i++)
        choose_last_cue(words.words, i);
    for (size_t end = words.count; lasts && end > 0; end = words.words[end - 1].first)
        lasts[cues++] = end - 1;
    while (cues > 0)
        add_cue(captions, &words, lasts[--cues], out);
    ok = lasts && buffer_check(&captions->held, err);
    mem_free(lasts);
    mem_free(words.words);
    buffer_free(&words.text);
    return ok;
}

void captions_begin(const Captions *captions, const char *note, Buffer *out)
{
    if (captions->is_vtt)
        buffer_append_text(out, "WEBVTT\n\n");
    if (captions->is_vtt && note)
        buffer_printf(out, "NOTE %s\n\n", note);
}

void captions_end(Captions *captions, double duration, Buffer *out)
{
    release_cue(captions, duration, out);
}

void captions_free(Captions *captions)
{
    buffer_free(&captions->held);
}
