#include "engine/documents/markdown/escapes.h"

#include "engine/documents/markdown/syntax.h"

static bool is_word_end(Span line, size_t at)
{
    return at >= line.size || is_one_of(line.data[at], BLANKS);
}

/* Where a label that starts the line has a colon after it, as in a definition. */
static size_t colon_after_label(Span line, size_t at)
{
    const size_t end = md_label_end(line, at);
    return end && byte_at(line, end) == ':' ? end : SIZE_MAX;
}

size_t markdown_block_sign(Span line, size_t at, const MarkdownPlace *place)
{
    const char sign = byte_at(line, at);
    const size_t number_end = md_skip_all(line, at, "0123456789");
    if (number_end > at) {
        const bool is_item =
            is_one_of(byte_at(line, number_end), ".)") && is_word_end(line, number_end + 1);
        return is_item ? number_end : SIZE_MAX;
    }
    if (sign == '[' && !md_is_task_box(line, at))
        return colon_after_label(line, at);
    const bool starts_block =
        is_one_of(sign, "[>") || (place->follows_definition && is_one_of(sign, "\"'(")) ||
        (sign == '#' && is_word_end(line, md_run_end(line, at))) ||
        (is_one_of(sign, "-+*") && is_word_end(line, at + 1)) ||
        (is_one_of(sign, "`~:!+") && md_run_end(line, at) - at >= 3) ||
        (sign == '<' &&
         (md_is_ascii_alnum(byte_at(line, at + 1)) || is_one_of(byte_at(line, at + 1), "/!?"))) ||
        (md_is_ascii_punctuation(sign) &&
         md_skip_all(line, at, "-=_*:| ") == source_line_end(line, at));
    return starts_block ? at : SIZE_MAX;
}

/* Signs that end a heading after a space are not shown. */
static bool ends_heading(Span line, size_t at)
{
    if (at + 1 < line.size)
        return false;
    while (byte_at(line, at) == '#')
        at--;
    return is_word_end(line, at);
}

static bool ends_www(Span line, size_t at)
{
    return at >= 3 && md_has_at(line, at - 3, "www");
}

bool markdown_is_markup(Span line, size_t at, const MarkdownPlace *place)
{
    switch (line.data[at]) {
    case '\\':
        return md_is_ascii_punctuation(byte_at(line, at + 1)) ||
               (at + 1 == line.size && !place->is_whole);
    case '`': /* a stray one makes GitHub miss later code */
        return true;
    case '.':
        return ends_www(line, at) && md_flank_at(line, at + 1) != FLANK_WORD;
    case '[':
        return byte_at(line, at - 1) == '!';
    case '&':
        return md_entity_end(line, at);
    case '|':
        return place->is_cell;
    case '#':
        return place->block == BLOCK_HEADING && ends_heading(line, at);
    case '{':
        return place->block == BLOCK_HEADING && byte_at(line, at + 1) == '#';
    default:
        return false;
    }
}

bool markdown_may_be_markup(Span line, size_t at)
{
    const char before = byte_at(line, at - 1);
    const char after = byte_at(line, at + 1);
    const bool stands_alone = before == ' ' && after == ' ';
    switch (line.data[at]) {
    case '[':
    case ']':
        return true;
    case '*':
    case '~':
    case '$':
        return !stands_alone;
    case '_':
        return !stands_alone && !(md_flank_before(line, at) == FLANK_WORD &&
                                  md_flank_at(line, at + 1) == FLANK_WORD);
    case '<':
        return after != ' ';
    case '!':
        return after == '[';
    case '(':
        return before == ']';
    case '{':
        return is_one_of(after, "{%");
    case ':':
        return md_has_at(line, at, "://") || md_emoji_end(line, at);
    case '.':
        return ends_www(line, at);
    default:
        return false;
    }
}
