#include "engine/text/segment/sentences.h"

#include <ctype.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/segment/abbreviations.h"

enum {
    REACH = 512, /* the most bytes read to either side of a place, which keeps time linear */
    NARROWEST_WRAP = 40,
    WIDEST_WRAP = 120,
    LONGEST_ABBREVIATION = 6,
    ELLIPSIS = 0x2026,
    WIDE_FULL_STOP = 0xFF0E,
};

/* The code point at an offset, or 0 at the end. */
static int32_t peek(Span text, size_t at)
{
    return at < text.size ? char_at(text, at) : 0;
}

static bool is_one_of(int32_t code, const char *ascii)
{
    return code > 0 && code < 0x80 && strchr(ascii, code);
}

static bool is_digit(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

static bool is_lower(int32_t code)
{
    const bool is_georgian = code >= 0x10D0 && code <= 0x10FF; /* its sentences have no capitals */
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL && !is_georgian;
}

static bool is_cased(int32_t code)
{
    return is_lower(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
}

/* Marks that end a sentence even with no space after them: those of Armenian, Arabic, Urdu,
 * Devanagari, Tibetan, Burmese, Ethiopic, Khmer and Mongolian, and the East Asian ones. */
static bool is_firm_stop(int32_t code)
{
    static const int32_t stops[] = {0x0589, 0x061F, 0x06D4, 0x0964, 0x0965, 0x0F0D, 0x104B, 0x1362,
                                    0x1367, 0x17D4, 0x1803, 0x3002, 0xFF01, 0xFF0E, 0xFF1F, 0xFF61};
    for (size_t i = 0; i < COUNT_OF(stops) && stops[i] <= code; i++) {
        if (stops[i] == code)
            return true;
    }
    return false;
}

static bool is_stop(int32_t code)
{
    return code == '.' || code == '!' || code == '?' || code == ELLIPSIS || code == 0x037E ||
           code == 0x203C || (code >= 0x2047 && code <= 0x2049) || is_firm_stop(code);
}

/* Quotation marks that open in one language close in another. */
static bool is_quote(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return code == '"' || code == '\'' || category == UTF8PROC_CATEGORY_PI ||
           category == UTF8PROC_CATEGORY_PF;
}

static bool is_opener(int32_t code)
{
    return is_quote(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_PS ||
           is_one_of(code, "*_");
}

/* East Asian text has no space to show which side a quotation mark belongs to. */
static bool is_closer(int32_t code, bool firm)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_PE || category == UTF8PROC_CATEGORY_PF ||
           category == UTF8PROC_CATEGORY_CF || (!firm && (is_quote(code) || is_one_of(code, "*_")));
}

static size_t digits_end(Span text, size_t at)
{
    while (at < text.size && isdigit((unsigned char)text.data[at]))
        at++;
    return at;
}

/* The end of the quotation marks, brackets and notes such as [12] that follow a stop. */
static size_t closers_end(Span text, size_t at, bool firm)
{
    for (;;) {
        const int32_t code = peek(text, at);
        const size_t next = at < text.size ? char_end(text, at) : at;
        const size_t number_end = code == '[' ? digits_end(text, next) : next;
        const bool is_french = (code == ' ' || code == 0xA0 || code == 0x202F) &&
                               peek(text, next) == 0xBB &&
                               !is_cased(peek(text, char_end(text, next)));
        const bool ends_quote =
            code == '"' && (next == text.size || char_is_space(peek(text, next)));
        if (number_end > next && peek(text, number_end) == ']')
            at = number_end + 1;
        else if (is_french || ends_quote || is_closer(code, firm))
            at = next;
        else
            return at;
    }
}

/* The word that ends at `end`, less any quotation marks and brackets before it. */
static Span word_before(Span text, size_t end)
{
    size_t start = end;
    while (start > 0 && end - start < REACH && !char_is_space(peek(text, char_start(text, start))))
        start = char_start(text, start);
    while (start < end && is_opener(peek(text, start)))
        start = char_end(text, start);
    return span_slice(text, start, end);
}

static size_t openers_end(Span text, size_t at)
{
    while (is_opener(peek(text, at)))
        at = char_end(text, at);
    return at;
}

static Span letters_at(Span text, size_t start)
{
    size_t end = start;
    while (is_cased(peek(text, end)))
        end = char_end(text, end);
    return span_slice(text, start, end);
}

/* "J", "U.S", "Ph.D" and "J.-P", but not "example.org". */
static bool is_initials(Span word)
{
    size_t letters = 0;
    for (size_t at = 0; at < word.size; at = char_end(word, at)) {
        const int32_t code = char_at(word, at);
        letters = is_one_of(code, ".-") ? 0 : letters + 1;
        if (letters > 2 || (letters > 0 && !is_cased(code)))
            return false;
    }
    return letters == 1;
}

/* "3" or "3.2.1". */
static bool is_numbering(Span word)
{
    for (size_t at = 0, end;; at = end + 1) {
        end = digits_end(word, at);
        if (end == at || end - at > 3 || peek(word, end) != '.')
            return end > at && end - at <= 3 && end == word.size;
    }
}

/* From here on, `text` starts where the sentence does. `next` is the first letter of what follows.
 */
static bool full_stop_ends(Span text, size_t stop, size_t next)
{
    const Span word = word_before(text, stop), following = letters_at(text, next);
    const size_t word_start = (size_t)(word.data - text.data);
    if (word_is(WORD_LEADS_ON, word) ||
        (is_digit(peek(text, next)) && word_is(WORD_PRECEDES_NUMBERS, word)))
        return false;
    if (word_is(WORD_ENDS_LISTS, word))
        return following.size > 0 && !is_lower(peek(text, next));
    if (is_initials(word) || word_is(WORD_ABBREVIATION, word))
        return word_start > 0 && word_is(WORD_OPENS_SENTENCES, following) &&
               peek(text, next + following.size) != '.' && !is_lower(peek(text, next));
    if (is_numbering(word)) {
        const size_t gap = spaces_start(text, 0, word_start);
        const bool is_label = gap == 0 || (gap <= 6 && is_one_of(peek(text, 0), "#-*"));
        return !is_label && !is_lower(peek(text, next)) &&
               !word_is(WORD_PRECEDES_ORDINALS, word_before(text, gap)) &&
               !word_is(WORD_FOLLOWS_ORDINALS, following);
    }
    /* Before a small letter, a short word is taken for an abbreviation, unless the writer uses no
     * capitals. */
    return !is_lower(peek(text, next)) || is_lower(peek(text, 0)) ||
           word.size > LONGEST_ABBREVIATION * (char_end(text, word_start) - word_start);
}

/* Whether the stops in [stop, stops_end), with their closers up to `end`, end the sentence. */
static bool stop_ends(Span text, size_t stop, size_t stops_end, size_t end)
{
    const int32_t mark = peek(text, char_start(text, stops_end));
    const size_t after_spaces = spaces_end(text, end);
    const int32_t adjacent = peek(text, after_spaces);
    const bool has_closers = end > stops_end;
    const bool is_dotted_name = adjacent == '.' && letters_at(text, after_spaces + 1).size > 0;
    if (stop == 0 || is_one_of(adjacent, ",;:") || adjacent == 0x3001 || adjacent == 0xFF0C ||
        (is_stop(adjacent) && !is_dotted_name))
        return false;

    if (is_firm_stop(mark)) {
        const bool is_decimal = mark == WIDE_FULL_STOP && is_digit(peek(text, end));
        const bool is_quoted_by_particle =
            has_closers && (adjacent == 0x3068 || adjacent == 0x3063);
        return !is_decimal && !is_quoted_by_particle;
    }
    if (after_spaces == end)
        return is_one_of(mark, "!?") && !has_closers && utf8proc_charwidth(adjacent) == 2 &&
               utf8proc_category(adjacent) == UTF8PROC_CATEGORY_LO;

    const size_t next = openers_end(text, after_spaces);
    const int32_t before = peek(text, char_start(text, stop));
    if (is_one_of(before, "([")) /* (!) or [...] */
        return false;
    if (mark == '.' && stops_end == stop + 1 && !has_closers && !char_is_space(before))
        return full_stop_ends(text, stop, next);
    return !is_lower(peek(text, next)) ||
           (is_one_of(mark, "!?") && !has_closers && is_lower(peek(text, 0)));
}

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
    return span_slice(line, start, word_end(line, start));
}

/* Headings, table rows, rules and fences, which are never wrapped. */
static bool stands_alone(Span line)
{
    const Span word = first_word(line);
    const int32_t first = peek(word, 0);
    return (first == '#' && (word.size == 1 || word.data[1] == '#')) || first == '|' ||
           (is_one_of(first, "-=*_~`") && peek(word, 1) == first && peek(word, 2) == first);
}

/* A bullet, or a label such as "2.", "b)" or "(3)". */
static bool starts_item(Span line)
{
    const Span word = first_word(line);
    const int32_t first = peek(word, 0);
    if (first == 0x2022 || first == 0x30FB || (first >= 0x25A0 && first <= 0x25FF))
        return true;
    if (word.size == char_end(word, 0))
        return is_one_of(first, "-*+") || first == 0x2013 || first == 0x2014;
    const char last = word.data[word.size - 1];
    if (last != '.' && last != ')')
        return false;
    const Span label = span_slice(word, first == '(', word.size - 1);
    return is_numbering(label) || (last == ')' && label.size == 1);
}

/* Whether a single line break, in the white space [gap, next) of the document, only wraps text. */
static bool is_wrap(Span document, size_t gap, size_t next)
{
    const Span line = line_around(document, gap), next_line = line_around(document, next);
    if (stands_alone(line) || stands_alone(next_line) || starts_item(next_line))
        return false;
    const size_t width = width_of(line);
    if (is_lower(peek(document, openers_end(document, next))))
        return document.data[gap - 1] == ',' || count_words(line) >= 3 || width >= NARROWEST_WRAP;

    /* Otherwise the line must look full: the next word would not have fitted. */
    const bool is_wide = utf8proc_charwidth(peek(document, next)) == 2;
    const size_t word_width = is_wide ? 2 : width_of(first_word(next_line));
    return width >= NARROWEST_WRAP && width <= WIDEST_WRAP &&
           (width + 1 + word_width) * 10 >= width_of(next_line) * 9;
}

bool sentence_next(const char *text, size_t size, size_t from, size_t *start, size_t *end)
{
    const Span document = {text, size};
    const size_t first = spaces_end(document, from);
    const Span rest = span_from(document, first);
    size_t at = 0;
    while (at < rest.size) {
        const size_t here = at;
        const int32_t code = char_at(rest, at);
        if (char_is_space(code)) {
            at = spaces_end(rest, at);
            const size_t breaks = count_line_breaks(span_slice(rest, here, at));
            if (at == rest.size || breaks > 1 ||
                (breaks == 1 && !is_wrap(document, first + here, first + at))) {
                at = here;
                break;
            }
        } else if (is_stop(code)) {
            while (is_stop(peek(rest, at)))
                at = char_end(rest, at);
            const size_t stops_end = at;
            at = closers_end(rest, at, is_firm_stop(code));
            if (stop_ends(rest, here, stops_end, at))
                break;
        } else {
            at = char_end(rest, at);
        }
    }
    *start = first;
    *end = first + at;
    return at > 0;
}
