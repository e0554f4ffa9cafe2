#include "engine/documents/gettext/phrases.h"

#include <ctype.h>
#include <stdio.h>

#include "engine/base/sizes.h"
#include "engine/documents/tagged_text.h"

enum {
    REACH = 200, /* how far back a line's start is looked for, which keeps time linear */
    NARROWEST_WRAP = 30,
    FULL_LINE = 60,
    TAB_WIDTH = 8,
    MOST_COMMAND_WORDS = 3,
};

static bool is_block(Span tag)
{
    const Span name = tag_name(tag);
    char word[16];
    snprintf(word, sizeof word, " %.*s ", (int)size_min(name.size, 12), name.data);
    return strcasestr(" p br hr div ul ol li dt dd tr td th h1 h2 h3 h4 h5 h6 para nl item ", word);
}

/* Where the text ends that starts at `at`: at a control character, a block's tag, or two spaces
 * that do not follow a sentence. */
static size_t cell_end(Span message, bool is_markup, size_t at)
{
    const size_t start = at;
    while (at < message.size && (unsigned char)message.data[at] >= ' ') {
        const Span rest = span_from(message, at);
        const size_t tag = is_markup ? tag_size(rest) : 0;
        if (tag > 0 && is_block(rest))
            break;
        if (span_starts_with(rest, span_of("  "))) {
            const bool follows_stop = at > start + 1 && strchr(".?!)", message.data[at - 1]) &&
                                      message.data[at - 2] != '.';
            if (!follows_stop || rest.size == 2 || !isupper((unsigned char)rest.data[2]))
                break;
        }
        at += size_max(tag, 1);
    }
    return spaces_start(message, start, at);
}

static size_t line_start(Span message, size_t at)
{
    const size_t least = at > REACH ? char_start(message, at - REACH + 1) : 0;
    while (at > least && message.data[at - 1] != '\n')
        at--;
    return at;
}

static size_t column_of(Span message, size_t offset)
{
    size_t column = 0;
    for (size_t at = line_start(message, offset); at < offset; at = char_end(message, at))
        column = message.data[at] == '\t' ? round_up(column + 1, TAB_WIDTH) : column + 1;
    return column;
}

/* Whether another cell follows on the line. */
static bool has_neighbour(Span message, size_t end)
{
    const size_t next = spaces_end(message, end);
    return next > end && next < message.size && !memchr(message.data + end, '\n', next - end);
}

static bool is_option(Span text)
{
    return text.size > 1 && text.data[0] == '-' && text.data[1] != ' ';
}

/* The size of "-o, --output FILE" at the start of a cell. */
static size_t options_size(Span cell)
{
    size_t end = 0;
    for (size_t at = 0; at < cell.size; at = spaces_end(cell, end)) {
        const Span word = span_slice(cell, at, word_end(cell, at));
        if (isalpha((unsigned char)word.data[0]) &&
            (word.size == 1 || !isupper((unsigned char)word.data[1])))
            break;
        end = at + word.size;
    }
    return end;
}

/* The size of what a user types, or of a bullet, at the start of a cell. */
static size_t fixed_size(Span message, size_t start, size_t end)
{
    const Span cell = span_slice(message, start, end);
    const size_t line = line_start(message, start), first_word = word_end(cell, 0);
    const bool is_item = start > line && spaces_end(message, line) == start; /* indented */
    const bool is_column = has_neighbour(message, end);
    if (span_starts_with(cell, span_of("$ ")) ||
        (is_column &&
         (is_option(cell) || cell.data[0] == '[' || (is_item && cell.data[cell.size - 1] != ':'))))
        return cell.size;
    if (is_item && is_option(cell))
        return options_size(cell);
    return first_word == 1 && strchr("-*", cell.data[0]) ? 1 : 0;
}

/* Whether the line break after a phrase, whose last line ends at `end`, only wraps it. */
static bool is_wrapped(Span message, const Phrase *phrase, size_t end, Span next)
{
    const size_t start = (size_t)(next.data - message.data);
    const Span gap = span_slice(message, end, start);
    const size_t line_break = span_find(gap, 0, span_of("\n"));
    if (next.size == 0 || gap.size > REACH || line_break == gap.size ||
        span_find(gap, line_break + 1, span_of("\n")) < gap.size ||
        has_neighbour(message, start + next.size) || strchr("-*$", next.data[0]))
        return false;
    const size_t width = column_of(message, end), indent = column_of(message, start);
    if ((indent == 0 && phrase->column > TAB_WIDTH) || strchr(".:?!", message.data[end - 1]))
        return false;
    const bool is_label = next.data[word_end(next, 0) - 1] == ':';
    if (islower((unsigned char)next.data[0]))
        return !is_label && width >= NARROWEST_WRAP;
    return !is_label && width >= FULL_LINE && (indent == 0 || phrase->column > 0);
}

bool phrase_next(Span message, bool is_markup, size_t *at, Phrase *out)
{
    size_t start = spaces_end(message, *at), end = start;
    while (start < message.size) {
        end = cell_end(message, is_markup, start);
        const size_t skipped = end > start ? fixed_size(message, start, end)
                                           : size_max(1, tag_size(span_from(message, start)));
        start = spaces_end(message, start + skipped);
        if (start < end)
            break;
    }
    if (start == message.size)
        return false;
    *out = (Phrase){.column = column_of(message, start)};
    for (;;) {
        out->width = size_max(out->width, column_of(message, end));
        const size_t next = spaces_end(message, end), next_end = cell_end(message, is_markup, next);
        if (!is_wrapped(message, out, end, span_slice(message, next, next_end)))
            break;
        out->wrap = span_slice(message, end, next);
        end = next_end;
    }
    out->text = span_slice(message, start, end);
    *at = end;
    return true;
}

bool phrase_is_synopsis(Span text)
{
    size_t words = 0, later_words = 0, optional = 0, names = 0, depth = 0;
    for (size_t at = 0; at < text.size; at++) {
        const Span rest = span_from(text, at);
        const unsigned char byte = (unsigned char)rest.data[0];
        const bool starts_word = depth == 0 && isalpha(byte) && (at == 0 || rest.data[-1] == ' ');
        if (byte == '%' || (starts_word && isupper(byte)))
            return false;
        words += starts_word;
        later_words += starts_word && optional + names > 0;
        optional += span_starts_with(rest, span_of("[-")) || span_starts_with(rest, span_of("[<"));
        names += byte == '<';
        depth += byte == '[' || byte == '(';
        depth -= depth > 0 && (byte == ']' || byte == ')');
    }
    return optional > 0 && optional + names > 1 && words <= MOST_COMMAND_WORDS && later_words <= 1;
}
