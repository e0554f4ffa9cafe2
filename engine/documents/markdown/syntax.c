#include "engine/documents/markdown/syntax.h"

#include <strings.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define LETTERS LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    LONGEST_LABEL = 999,
    LONGEST_HOST = 255,
    DEEPEST_PARENTHESES = 32
};

bool md_is_ascii_alnum(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

bool md_is_ascii_punctuation(char c)
{
    return c > ' ' && c <= '~' && !md_is_ascii_alnum(c);
}

bool md_has_at(Span text, size_t at, const char *part)
{
    return at <= text.size && span_starts_with(span_from(text, at), span_of(part));
}

size_t md_skip_all(Span text, size_t at, const char *set)
{
    while (is_one_of(byte_at(text, at), set))
        at++;
    return at;
}

static size_t skip_until(Span text, size_t at, const char *set)
{
    while (at < text.size && !is_one_of(text.data[at], set))
        at++;
    return at;
}

static size_t next_unescaped(Span text, size_t at)
{
    return at + 1 + (text.data[at] == '\\' && md_is_ascii_punctuation(byte_at(text, at + 1)));
}

/* The end of what runs from the opener at `at` to `closer`, with none of `stops` before that. */
static size_t enclosed_end(Span text, size_t at, char closer, const char *stops)
{
    for (at++; at < text.size; at = next_unescaped(text, at)) {
        if (text.data[at] == closer)
            return at + 1;
        if (is_one_of(text.data[at], stops))
            break;
    }
    return 0;
}

size_t md_run_end(Span text, size_t at)
{
    return md_skip_all(text, at, (char[]){text.data[at], '\0'});
}

bool md_starts_line(Span text, size_t at)
{
    while (is_one_of(byte_at(text, at - 1), " \t"))
        at--;
    return at == 0 || is_one_of(text.data[at - 1], "\r\n");
}

Flank md_flank_at(Span text, size_t at)
{
    if (at >= text.size || char_is_space(char_at(text, at)))
        return FLANK_SPACE;
    const utf8proc_category_t category = utf8proc_category(char_at(text, at));
    const bool is_punctuation =
        category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
    return is_punctuation || md_is_ascii_punctuation(text.data[at]) ? FLANK_PUNCTUATION
                                                                    : FLANK_WORD;
}

Flank md_flank_before(Span text, size_t at)
{
    return at > 0 ? md_flank_at(text, char_start(text, at)) : FLANK_SPACE;
}

size_t md_entity_end(Span text, size_t at)
{
    if (byte_at(text, at) != '&')
        return 0;
    const size_t name = at + 1 + (byte_at(text, at + 1) == '#');
    const size_t end = md_skip_all(text, name, LETTERS DIGITS);
    return end > name && byte_at(text, end) == ';' ? end + 1 : 0;
}

static size_t attribute_end(Span text, size_t at)
{
    if (!is_one_of(byte_at(text, at), LETTERS "_:"))
        return 0;
    const size_t name_end = md_skip_all(text, at, LETTERS DIGITS "_.:-");
    const size_t sign = md_skip_all(text, name_end, BLANKS);
    if (byte_at(text, sign) != '=')
        return name_end;
    const size_t value = md_skip_all(text, sign + 1, BLANKS);
    const char quote = byte_at(text, value);
    if (is_one_of(quote, "\"'")) {
        const size_t end = span_find(text, value + 1, (Span){&quote, 1});
        return end < text.size ? end + 1 : 0;
    }
    const size_t end = skip_until(text, value, BLANKS "\"'=<>`");
    return end > value ? end : 0;
}

size_t md_tag_end(Span text, size_t at)
{
    const bool closes = byte_at(text, at + 1) == '/';
    at += 1 + closes;
    if (!is_one_of(byte_at(text, at), LETTERS))
        return 0;
    at = md_skip_all(text, at, LETTERS DIGITS "-");
    while (at) {
        const size_t next = md_skip_all(text, at, BLANKS);
        if (byte_at(text, next) == '>')
            return next + 1;
        if (!closes && md_has_at(text, next, "/>"))
            return next + 2;
        at = !closes && next > at ? attribute_end(text, next) : 0;
    }
    return 0;
}

size_t md_mailbox_end(Span text, size_t at)
{
    return md_skip_all(text, at, LETTERS DIGITS ".+-_");
}

size_t md_mail_host_end(Span text, size_t at)
{
    if (byte_at(text, at) != '@')
        return 0;
    size_t end = md_skip_all(text, at + 1, LETTERS DIGITS ".-_");
    while (is_one_of(text.data[end - 1], ".-_"))
        end--;
    const bool is_version = is_one_of(text.data[end - 1], DIGITS);
    return !is_version && memchr(text.data + at, '.', end - at) ? end : 0;
}

size_t md_autolink_end(Span text, size_t at)
{
    const size_t end = skip_until(text, at + 1, BLANKS "<>");
    const size_t colon = md_skip_all(text, at + 1, LETTERS DIGITS "+.-");
    const bool has_scheme =
        is_one_of(byte_at(text, at + 1), LETTERS) && colon > at + 2 && byte_at(text, colon) == ':';
    const size_t sign = md_skip_all(text, at + 1, LETTERS DIGITS ".!#$%&'*+/=?^_`{|}~-");
    const bool is_address = sign > at + 1 && byte_at(text, sign) == '@' && sign + 1 < end &&
                            md_skip_all(text, sign + 1, LETTERS DIGITS ".-") == end;
    return byte_at(text, end) == '>' && (has_scheme || is_address) ? end + 1 : 0;
}

static size_t url_host_start(Span text, size_t at)
{
    static const char *const schemes[] = {"http://", "https://", "ftp://", NULL};
    const char before = byte_at(text, at - 1);
    if (md_has_at(text, at, "www.") && (at == 0 || is_one_of(before, BLANKS "*_~(")))
        return at + strlen("www.");
    for (const char *const *scheme = schemes; *scheme; scheme++) {
        const size_t size = strlen(*scheme);
        if (text.size - at > size && strncasecmp(text.data + at, *scheme, size) == 0)
            return is_one_of(before, LETTERS) ? 0 : at + size;
    }
    return 0;
}

/* Its last two labels have no underscore, though GitHub overlooks one that ends the text. */
static bool is_host(Span text, size_t at)
{
    if (md_flank_at(text, at) != FLANK_WORD)
        return false;
    text.size = size_min(text.size - 1, at + LONGEST_HOST);
    size_t dots = 0;
    for (size_t end = md_skip_all(text, at, LETTERS DIGITS ".-_"); end > at && dots < 2; end--) {
        if (text.data[end - 1] == '_')
            return false;
        dots += text.data[end - 1] == '.';
    }
    return true;
}

size_t md_bare_url_end(Span text, size_t at)
{
    const size_t host = url_host_start(text, at);
    if (!host || !is_host(text, host))
        return 0;
    size_t end = skip_until(text, host, BLANKS "<");
    ptrdiff_t unopened = 0;
    for (size_t i = host; i < end; i++)
        unopened += (text.data[i] == ')') - (text.data[i] == '(');
    while (is_one_of(text.data[end - 1], "?!.,:;*_~'\"") ||
           (text.data[end - 1] == ')' && unopened-- > 0))
        end--;
    return end;
}

size_t md_label_end(Span text, size_t at)
{
    const size_t end = byte_at(text, at) == '[' ? enclosed_end(text, at, ']', "[") : 0;
    return end && end - at - 2 <= LONGEST_LABEL ? end : 0;
}

size_t md_footnote_end(Span text, size_t at)
{
    const size_t end = md_has_at(text, at, "[^") ? enclosed_end(text, at, ']', BLANKS "[") : 0;
    return end > at + 3 ? end : 0;
}

size_t md_template_end(Span text, size_t at)
{
    const char sign = byte_at(text, at + 1);
    if (byte_at(text, at) != '{' || !is_one_of(sign, "{%"))
        return 0;
    const char *const opener = sign == '{' ? "{{" : "{%";
    for (size_t i = at + 2; i < text.size && !md_has_at(text, i, opener); i++) {
        if (md_has_at(text, i, sign == '{' ? "}}" : "%}"))
            return i + 2 + (byte_at(text, i + 2) == '}' && text.data[at + 2] == '{');
    }
    return 0;
}

/* It may be empty. A template's tag in it may have spaces, as it is filled in first. */
static size_t destination_end(Span text, size_t at)
{
    if (byte_at(text, at) == '<')
        return enclosed_end(text, at, '>', "<\r\n");
    size_t depth = 0;
    while (at < text.size && !is_one_of(text.data[at], BLANKS)) {
        if (text.data[at] == ')' && depth-- == 0)
            break;
        if (text.data[at] == '(' && ++depth > DEEPEST_PARENTHESES)
            return 0;
        const size_t end = md_template_end(text, at);
        const bool is_template = end && !memchr(text.data + at, ']', end - at);
        at = is_template ? end : next_unescaped(text, at);
    }
    return at;
}

/* With the white space that must come before it. */
static size_t title_end(Span text, size_t at)
{
    const size_t start = md_skip_all(text, at, BLANKS);
    const char opener = byte_at(text, start);
    if (start == at || !is_one_of(opener, "\"'("))
        return 0;
    return opener == '(' ? enclosed_end(text, start, ')', "(")
                         : enclosed_end(text, start, opener, "");
}

size_t md_link_target_end(Span text, size_t at)
{
    at = byte_at(text, at) == '(' ? destination_end(text, md_skip_all(text, at + 1, BLANKS)) : 0;
    if (!at)
        return 0;
    const size_t title = title_end(text, at);
    at = md_skip_all(text, title ? title : at, BLANKS);
    return byte_at(text, at) == ')' ? at + 1 : 0;
}

static bool ends_line(Span text, size_t at)
{
    return md_skip_all(text, at, " \t") == source_line_end(text, at);
}

size_t md_definition_end(Span text, size_t at)
{
    const size_t colon = md_label_end(text, at);
    if (!colon || byte_at(text, colon) != ':' || md_skip_all(text, at + 1, BLANKS) == colon - 1)
        return 0;
    const size_t destination = md_skip_all(text, colon + 1, BLANKS);
    const size_t end = destination_end(text, destination);
    if (end <= destination)
        return 0;
    const size_t title = title_end(text, end);
    if (title && ends_line(text, title))
        return title;
    return ends_line(text, end) ? end : 0;
}

size_t md_maths_end(Span text, size_t at)
{
    if (md_has_at(text, at, "$$")) {
        const size_t end = enclosed_end(text, at + 1, '$', "`");
        return end && byte_at(text, end) == '$' ? end + 1 : 0;
    }
    /* Prices and a shell's variables have no closing sign that clings to its left alone. */
    const bool is_quoted = byte_at(text, at + 1) == '`';
    const size_t end = enclosed_end(text, at, '$', is_quoted ? "" : "`");
    if (!end || (is_quoted && (end < at + 5 || text.data[end - 2] != '`')))
        return 0;
    const bool opens =
        !md_is_ascii_alnum(byte_at(text, at - 1)) && md_flank_at(text, at + 1) != FLANK_SPACE;
    const bool closes = !is_one_of(text.data[end - 2], BLANKS "([") &&
                        !is_one_of(byte_at(text, end), LETTERS DIGITS "{(");
    return opens && closes ? end : 0;
}

size_t md_emoji_end(Span text, size_t at)
{
    const size_t colon = md_skip_all(text, at + 1, LOWER_CASE DIGITS "_+-");
    const bool is_name = is_one_of(byte_at(text, at + 1), LOWER_CASE "+") &&
                         byte_at(text, colon) == ':' && text.data[colon - 1] != '_';
    return is_name && !is_one_of(byte_at(text, at - 1), LETTERS DIGITS ":") ? colon + 1 : 0;
}

bool md_is_task_box(Span text, size_t at)
{
    return byte_at(text, at) == '[' && is_one_of(byte_at(text, at + 1), " xX") &&
           byte_at(text, at + 2) == ']' && is_one_of(byte_at(text, at + 3), " \t");
}
