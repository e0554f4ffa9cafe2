#include "engine/text/segment/marks.h"

#include <ctype.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"

enum {
    ELLIPSIS = 0x2026
};

bool mark_is_digit(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

bool mark_is_lower(int32_t code)
{
    const bool is_georgian = code >= 0x10D0 && code <= 0x10FF; /* its sentences have no capitals */
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL && !is_georgian;
}

bool mark_is_cased(int32_t code)
{
    return mark_is_lower(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
}

/* With the selector that asks for one's coloured form, and the joiner of several. */
bool mark_is_emoji(int32_t code)
{
    return (code >= 0x1F000 && code <= 0x1FAFF) || (code >= 0x2600 && code <= 0x27BF) ||
           (code >= 0x231A && code <= 0x23FA) || (code >= 0x2B05 && code <= 0x2B55) ||
           (code >= 0xE0020 && code <= 0xE007F) || code == 0xFE0F || code == 0x200D;
}

/* Those of Armenian, Arabic, Urdu, Devanagari, Tibetan, Burmese, Ethiopic, Khmer and Mongolian, and
 * the East Asian ones. */
bool mark_is_firm_stop(int32_t code)
{
    static const int32_t stops[] = {0x0589, 0x061F, 0x06D4, 0x0964, 0x0965, 0x0F0D, 0x104B, 0x1362,
                                    0x1367, 0x17D4, 0x1803, 0x3002, 0xFF01, 0xFF0E, 0xFF1F, 0xFF61};
    for (size_t i = 0; i < COUNT_OF(stops) && stops[i] <= code; i++) {
        if (stops[i] == code)
            return true;
    }
    return false;
}

bool mark_is_stop(int32_t code)
{
    return code == '.' || code == '!' || code == '?' || code == ELLIPSIS || code == 0x037E ||
           code == 0x203C || (code >= 0x2047 && code <= 0x2049) || mark_is_firm_stop(code);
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
           category == UTF8PROC_CATEGORY_CF ||
           (!firm && (is_quote(code) || is_one_of(code, "*_~`")));
}

static size_t digits_end(Span text, size_t at)
{
    while (at < text.size && isdigit((unsigned char)text.data[at]))
        at++;
    return at;
}

size_t closers_end(Span text, size_t at, bool firm)
{
    for (;;) {
        const int32_t code = peek(text, at);
        const size_t next = at < text.size ? char_end(text, at) : at;
        const size_t number_end = code == '[' ? digits_end(text, next) : next;
        const bool is_french = (code == ' ' || code == 0xA0 || code == 0x202F) &&
                               peek(text, next) == 0xBB &&
                               !mark_is_cased(peek(text, char_end(text, next)));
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

Span word_before(Span text, size_t end)
{
    size_t start = end;
    while (start > 0 && end - start < REACH && !char_is_space(peek(text, char_start(text, start))))
        start = char_start(text, start);
    while (start < end && is_opener(peek(text, start)))
        start = char_end(text, start);
    return span_slice(text, start, end);
}

size_t openers_end(Span text, size_t at)
{
    while (is_opener(peek(text, at)))
        at = char_end(text, at);
    return at;
}

Span letters_at(Span text, size_t start)
{
    size_t end = start;
    while (end - start < REACH && mark_is_cased(peek(text, end)))
        end = char_end(text, end);
    return span_slice(text, start, end);
}

bool word_is_numbering(Span word)
{
    for (size_t at = 0, end;; at = end + 1) {
        end = digits_end(word, at);
        if (end == at || end - at > 3 || peek(word, end) != '.')
            return end > at && end - at <= 3 && end == word.size;
    }
}

bool word_is_roman(Span word)
{
    const char *digits = mark_is_lower(peek(word, 0)) ? "ivx" : "IVX";
    size_t size = 0;
    while (is_one_of(peek(word, size), digits))
        size++;
    return size > 0 && size == word.size && size <= strlen("xxxviii");
}

/* The end of a ":)" or ";-D" at `at`, or else `at`. */
static size_t smiley_end(Span text, size_t at)
{
    if (!is_one_of(peek(text, at), ":;"))
        return at;
    const size_t mouth = at + 1 + (peek(text, at + 1) == '-');
    const bool is_smiley = is_one_of(peek(text, mouth), ")(DPp") &&
                           (mouth + 1 == text.size || char_is_space(peek(text, mouth + 1)));
    return is_smiley ? mouth + 1 : at;
}

size_t emoji_end(Span text, size_t at)
{
    for (;;) {
        const size_t start = at + (peek(text, at) == ' ');
        const size_t end =
            mark_is_emoji(peek(text, start)) ? char_end(text, start) : smiley_end(text, start);
        if (end == start)
            return at;
        at = end;
    }
}
