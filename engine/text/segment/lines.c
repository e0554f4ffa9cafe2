#include "engine/text/segment/lines.h"

#include <utf8proc.h>

#include "engine/text/segment/abbreviations.h"
#include "engine/text/segment/marks.h"

enum {
    NARROWEST_WRAP = 40, /* that a full line alone shows */
    WIDEST_WRAP = 120,
    LINES_AHEAD = 8,
};

/* A single line break, within a sentence that has not ended yet. */
typedef struct {
    Span document;
    Span sentence; /* up to the break */
    Span line;     /* these two are trimmed */
    Span next_line;
    size_t width; /* of the line, with its indent */
    bool is_full; /* the next word would not have fitted */
    bool hangs;   /* the next line is indented further */
} Break;

static bool is_line_break(int32_t code)
{
    return (code >= '\n' && code <= '\r') || code == 0x85 || code == 0x2028 || code == 0x2029;
}

/* A form feed or paragraph separator counts as a blank line. */
static size_t count_line_breaks(Span spaces)
{
    size_t count = 0;
    for (size_t at = 0; at < spaces.size; at = char_end(spaces, at)) {
        const int32_t code = char_at(spaces, at);
        count += is_line_break(code) && !(code == '\r' && peek(spaces, at + 1) == '\n');
        count += code == '\f' || code == 0x2029;
    }
    return count;
}

static Span line_around(Span text, size_t at)
{
    size_t start = at, end = at;
    while (start > 0 && at - start < REACH && !is_line_break(peek(text, char_start(text, start))))
        start = char_start(text, start);
    while (end < text.size && end - at < REACH && !is_line_break(peek(text, end)))
        end = char_end(text, end);
    return span_slice(text, start, end);
}

static size_t width_of(Span text)
{
    size_t width = 0;
    for (size_t at = 0; at < text.size; at = char_end(text, at))
        width += (size_t)utf8proc_charwidth(char_at(text, at));
    return width;
}

static size_t count_words(Span text)
{
    size_t count = 0;
    for (size_t at = spaces_end(text, 0); at < text.size; at = spaces_end(text, word_end(text, at)))
        count++;
    return count;
}

static Span first_word(Span line)
{
    const size_t start = spaces_end(line, 0);
    size_t end = start;
    while (end < line.size && end - start < REACH && !char_is_space(char_at(line, end)))
        end = char_end(line, end);
    return span_slice(line, start, end);
}

/* Headings, table rows, rules and fences, which are never wrapped. */
static bool stands_alone(Span line)
{
    const Span word = first_word(line);
    const int32_t first = peek(word, 0);
    return (first == '#' && (word.size == 1 || word.data[1] == '#')) || first == '|' ||
           (is_one_of(first, "-=*_~`") && peek(word, 1) == first && peek(word, 2) == first);
}

/* A list's label without its marks: the "2" of "2.", or the "b" of "(b)". Empty if there is none.
 */
static Span label_of(Span line)
{
    const Span word = first_word(line);
    const bool is_marked = word.size > 1 && is_one_of(word.data[word.size - 1], ".)");
    return is_marked ? span_slice(word, word.data[0] == '(', word.size - 1) : span_of("");
}

/* A bullet, or a label such as "2.", "b)", "(3)" or "iv.". */
static bool starts_item(Span line)
{
    const Span word = first_word(line), label = label_of(line);
    const int32_t first = peek(word, 0);
    if (first == 0x2022 || first == 0x30FB || (first >= 0x25A0 && first <= 0x25FF) ||
        mark_is_emoji(first))
        return true;
    if (label.size == 0)
        return word.size > 0 && word.size == char_end(word, 0) &&
               (is_one_of(first, "-*+") || first == EN_DASH || first == EM_DASH);
    if (word_is_numbering(label) || (label.size > 1 && word_is_roman(label)))
        return true;
    if (label.size > 1 || word.data[word.size - 1] == ')')
        return label.size == 1;

    /* Not an initial, "p. 12" or "z. B.". */
    const Span second = first_word(span_from(span_trim(line), word.size));
    return mark_is_lower(first) && !mark_is_digit(peek(second, 0)) && label_of(second).size != 1;
}

/* "B." after an item "A.". */
static bool has_next_label(const Break *at)
{
    const Span label = label_of(at->sentence), next = label_of(at->next_line);
    return label.size == 1 && next.size == 1 && next.data[0] == label.data[0] + 1;
}

/* "anna: yes" after "bob: no", or the like in a log or a form. */
static bool has_next_speaker(const Break *at)
{
    const Span word = first_word(at->next_line);
    const bool is_named = word.size < at->next_line.size && word.data[word.size - 1] == ':';
    return (is_named && span_find(at->line, 0, span_of(": ")) < at->line.size / 2) ||
           (peek(word, 0) == '[' && peek(at->line, 0) == '[');
}

static bool has_stop(Span line)
{
    for (size_t at = 0; at < line.size; at = char_end(line, at)) {
        const int32_t code = char_at(line, at);
        if (!mark_is_stop(code) && !is_one_of(code, ":;"))
            continue;
        const size_t end = closers_end(line, char_end(line, at), false);
        if (mark_is_firm_stop(code) || end == line.size ||
            (code != ':' && char_is_space(peek(line, end))))
            return true;
    }
    return false;
}

/* Prose comes to a stop, by lines of much the same width. Lists and messages seldom do. */
static bool comes_to_stop(const Break *at)
{
    const Span document = at->document;
    Span line = at->next_line;
    for (size_t i = 0; i < LINES_AHEAD; i++) {
        if (has_stop(line))
            return true;
        const size_t gap = (size_t)(line.data - document.data) + line.size;
        const size_t next = spaces_end(document, gap);
        if (2 * width_of(line) < width_of(at->line) || next == document.size ||
            count_line_breaks(span_slice(document, gap, next)) != 1)
            return false;
        line = span_trim(line_around(document, next));
        if (starts_item(line))
            break;
    }
    /* A long sentence shows itself by its commas. */
    return memchr(at->next_line.data, ',', (size_t)(line.data - at->next_line.data)) != NULL;
}

/* Whether the sentence has come over a line break already, and fills this line too. */
static bool keeps_wrapping(const Break *at)
{
    return at->sentence.data < at->line.data && at->is_full && at->width >= NARROWEST_WRAP / 2;
}

/* Whether the line ends with a word such as "the", "to" or "Dr.". */
static bool is_left_open(const Break *at)
{
    const Span word = word_before(at->line, at->line.size);
    if (word.size > 0 && word.data[word.size - 1] == '.')
        return word_is(WORD_LEADS_ON, span_slice(word, 0, word.size - 1));
    return mark_is_lower(peek(word, 0)) && word_is(WORD_CONNECTS, word);
}

static bool wraps_before_small_letter(const Break *at, int32_t last)
{
    const bool is_wide = at->width >= NARROWEST_WRAP;
    if (last == ',' || is_left_open(at) || keeps_wrapping(at) || (is_wide && at->hangs))
        return true;
    if (mark_is_lower(peek(at->sentence, 0)))
        return is_wide && at->is_full && comes_to_stop(at);
    if (last == ':')
        return is_wide && at->is_full;
    return (is_wide && at->is_full) ||
           ((is_wide || count_words(at->line) >= 3) && comes_to_stop(at));
}

/* The next line starts with a capital, a digit or a letter that has no case. */
static bool wraps_before_other(const Break *at, int32_t last)
{
    const Span word = letters_at(at->next_line, openers_end(at->next_line, 0));
    const bool is_wide = at->width >= NARROWEST_WRAP && at->width <= WIDEST_WRAP;
    const bool is_open = is_left_open(at) || (last == ',' && count_words(at->line) >= 4);
    if (is_wide && at->is_full && (is_open || at->hangs || keeps_wrapping(at)))
        return true;
    /* A sentence that shares a line with another, or has filled one, is in a paragraph. */
    const bool is_in_prose = at->sentence.data != at->line.data && last != ':';
    const bool may_open = word.size > 1 && word.data == at->next_line.data &&
                          word_is(WORD_OPENS_SENTENCES, word) && !span_equals(word, span_of("Sie"));
    if (may_open && !(is_wide && is_in_prose))
        return false;
    return (is_open || (at->is_full && (is_wide || is_in_prose))) && comes_to_stop(at);
}

static bool is_wrap(Span document, size_t start, size_t gap, size_t next)
{
    const Span line = line_around(document, gap), next_line = line_around(document, next);
    Break at = {.document = document,
                .sentence = span_slice(document, start, gap),
                .line = span_trim(line),
                .next_line = span_trim(next_line),
                .width = width_of(line),
                .hangs = spaces_end(next_line, 0) > spaces_end(line, 0)};
    const int32_t last = peek(document, char_start(document, gap));
    if (stands_alone(line) || stands_alone(next_line) || starts_item(next_line) ||
        has_next_label(&at) || has_next_speaker(&at) || mark_is_emoji(last))
        return false;
    const bool has_no_spaces = utf8proc_charwidth(peek(document, next)) == 2;
    const size_t word_width = has_no_spaces ? 2 : width_of(first_word(next_line));
    at.is_full = (at.width + 1 + word_width) * 10 >= width_of(next_line) * 9;
    return mark_is_lower(peek(document, openers_end(document, next)))
               ? wraps_before_small_letter(&at, last)
               : wraps_before_other(&at, last);
}

bool line_break_ends(Span document, size_t start, size_t gap, size_t next)
{
    const size_t breaks = count_line_breaks(span_slice(document, gap, next));
    return breaks > 1 || (breaks == 1 && !is_wrap(document, start, gap, next));
}
