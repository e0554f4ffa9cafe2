#include "engine/text/segment/sentences.h"

#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/segment/full_stops.h"
#include "engine/text/segment/lines.h"
#include "engine/text/segment/marks.h"

enum {
    IDEOGRAPHIC_COMMA = 0x3001,
    IDEOGRAPHIC_FULL_STOP = 0x3002,
    WIDE_COMMA = 0xFF0C,
    WIDE_FULL_STOP = 0xFF0E,
    WIDE_COLON = 0xFF1A,
};

/* What a pair of East Asian brackets or quotation marks holds. */
typedef struct {
    size_t end;     /* after the closing one */
    bool is_title;  /* of a work */
    bool is_phrase; /* it stands within its sentence, and nothing introduces it as speech */
} Enclosure;

/* A run of stops, and what belongs to it. */
typedef struct {
    size_t start;
    size_t marks_end;
    size_t closers_end;
    size_t end; /* after any emoji */
} Stop;

/* From here on, `text` starts where the sentence does. */
static void find_enclosure(Span text, size_t at, Enclosure *out)
{
    enum {
        TITLE_PAIRS = 2
    };
    static const char *const pairs[][2] = {{"《", "》"}, {"〈", "〉"}, {"「", "」"},
                                           {"『", "』"}, {"（", "）"}, {"【", "】"},
                                           {"〔", "〕"}, {"“", "”"},   {"‘", "’"}};
    const Span ahead = span_slice(text, at, size_min(text.size, at + REACH));
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (!span_starts_with(ahead, span_of(pairs[i][0])))
            continue;
        const size_t close = span_find(ahead, 0, span_of(pairs[i][1]));
        const int32_t before = at > 0 ? peek(text, char_start(text, at)) : WIDE_COLON;
        const size_t reopening = span_find(ahead, 1, span_of(pairs[i][0]));
        if (close < reopening)
            *out = (Enclosure){char_end(text, at + close), i < TITLE_PAIRS,
                               before != WIDE_COLON && before != WIDE_COMMA && before != ':'};
    }
}

static bool may_enclose(int32_t code)
{
    return code == 0x2018 || code == 0x201C || (code >= 0x3008 && code <= 0x3014) || code == 0xFF08;
}

static Stop read_stop(Span text, size_t at)
{
    Stop stop = {.start = at, .marks_end = at};
    while (mark_is_stop(peek(text, stop.marks_end)))
        stop.marks_end = char_end(text, stop.marks_end);
    stop.closers_end = closers_end(text, stop.marks_end, mark_is_firm_stop(peek(text, at)));
    stop.end = emoji_end(text, stop.closers_end);
    return stop;
}

static bool is_enclosed(const Enclosure *enclosure, Stop stop, int32_t mark)
{
    if (stop.start >= enclosure->end)
        return false;
    return stop.closers_end < enclosure->end || enclosure->is_title ||
           (enclosure->is_phrase && mark != IDEOGRAPHIC_FULL_STOP);
}

/* The Japanese particles that make a quotation part of what follows. */
static bool is_particle(int32_t code)
{
    return code == U'と' || code == U'っ' || code == U'の' || code == U'を' || code == U'が';
}

static bool stop_ends(Span text, Stop stop, const Enclosure *enclosure)
{
    const int32_t mark = peek(text, char_start(text, stop.marks_end));
    const size_t after_spaces = spaces_end(text, stop.end);
    const int32_t adjacent = peek(text, after_spaces);
    const bool has_closers = stop.closers_end > stop.marks_end;
    const bool has_emoji = stop.end > stop.closers_end;
    const bool is_dotted_name = adjacent == '.' && letters_at(text, after_spaces + 1).size > 0;
    if (stop.start == 0 || is_one_of(adjacent, ",;:") || adjacent == IDEOGRAPHIC_COMMA ||
        adjacent == WIDE_COMMA || (mark_is_stop(adjacent) && !is_dotted_name))
        return false;

    if (mark_is_firm_stop(mark)) {
        const bool is_decimal = mark == WIDE_FULL_STOP && mark_is_digit(peek(text, stop.end));
        return !is_decimal && !(has_closers && is_particle(adjacent)) &&
               !(mark >= IDEOGRAPHIC_FULL_STOP && is_enclosed(enclosure, stop, mark));
    }
    if (after_spaces == stop.end && !has_emoji)
        return is_one_of(mark, "!?") && !has_closers && utf8proc_charwidth(adjacent) == 2 &&
               utf8proc_category(adjacent) == UTF8PROC_CATEGORY_LO &&
               !is_enclosed(enclosure, stop, mark);

    const size_t next = openers_end(text, after_spaces);
    const int32_t before = peek(text, char_start(text, stop.start));
    if (is_one_of(before, "([")) /* (!) or [...] */
        return false;
    if (mark == '.' && stop.end == stop.start + 1 && !char_is_space(before))
        return full_stop_ends(text, stop.start, next);
    return !mark_is_lower(peek(text, next)) ||
           (!has_closers && (has_emoji || (is_one_of(mark, "!?") && mark_is_lower(peek(text, 0)))));
}

bool sentence_next(const char *text, size_t size, size_t from, size_t *start, size_t *end)
{
    const Span document = {text, size};
    const size_t first = spaces_end(document, from);
    const Span rest = span_from(document, first);
    Enclosure enclosure = {0};
    size_t at = 0;
    while (at < rest.size) {
        const int32_t code = char_at(rest, at);
        if (char_is_space(code)) {
            const size_t next = spaces_end(rest, at);
            if (next == rest.size || line_break_ends(document, first, first + at, first + next))
                break;
            at = next;
        } else if (mark_is_stop(code)) {
            const Stop stop = read_stop(rest, at);
            at = stop.end;
            if (stop_ends(rest, stop, &enclosure))
                break;
        } else {
            if (at >= enclosure.end && may_enclose(code))
                find_enclosure(rest, at, &enclosure);
            at = char_end(rest, at);
        }
    }
    *start = first;
    *end = first + at;
    return at > 0;
}
