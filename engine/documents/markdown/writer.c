/* A passage is written in the plainest form that reads back with the same markup. */
#include "engine/documents/markdown/writer.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/html/elements.h"
#include "engine/documents/html/text.h"
#include "engine/documents/markdown/escapes.h"
#include "engine/documents/markdown/syntax.h"

/* Shows nothing, starts no block, and ends whatever is before it. */
#define SEPARATOR "<wbr>"

typedef enum {
    FORM_PLAIN,   /* signs are left bare, in the hope that they pair with nothing */
    FORM_ESCAPED, /* they are escaped, and markup is fitted to its neighbours */
    FORM_TAGGED,  /* also emphasis is in HTML's tags, which work anywhere */
} Form;

typedef struct {
    InlineKind kind;
    size_t start; /* in the line */
    size_t end;
    size_t partner;
    size_t written_start; /* in the passage as last written */
    size_t written_end;
} Segment;

typedef struct {
    const MarkdownPlace *place;
    Buffer buffer;
    Span line; /* the pieces end to end, with nothing escaped */
    Segment *segments;
    size_t count;
    Form form;
    size_t block_sign; /* in the line */
    Buffer *out;
} Writer;

static void add_segment(Writer *writer, InlineKind kind, Span bytes)
{
    const size_t start = writer->buffer.size;
    buffer_append(&writer->buffer, bytes.data, bytes.size);
    const bool follows_text =
        writer->count > 0 && writer->segments[writer->count - 1].kind == INLINE_TEXT;
    if (kind != INLINE_TEXT || !follows_text)
        writer->segments[writer->count++] = (Segment){.kind = kind, .start = start};
    writer->segments[writer->count - 1].end = writer->buffer.size;
}

static bool is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

static bool is_hard_break(Span markup)
{
    return is_one_of(byte_at(markup, 0), " \\");
}

/* What lay_out holds back until something follows it. */
typedef struct {
    bool space;
    const Inline *openers; /* these, and any text between them, which is blank */
    const Inline *openers_end;
    bool at_line_start;
} Pending;

static void release(Writer *writer, Pending *pending)
{
    if (pending->space && !pending->at_line_start)
        add_segment(writer, INLINE_TEXT, span_of(" "));
    for (const Inline *piece = pending->openers; piece != pending->openers_end; piece++) {
        if (piece->kind == INLINE_OPEN)
            add_segment(writer, INLINE_OPEN, piece->markup);
    }
    *pending = (Pending){0};
}

/* Joins the pieces. White space becomes single spaces, outside the pairs that it lies just in. */
static void lay_out(Writer *writer, const Replacement *replacement)
{
    Pending pending = {.at_line_start = true};
    for (size_t i = 0; i < replacement->count; i++) {
        const Inline *piece = &replacement->pieces[i];
        if (piece->kind == INLINE_TEXT) {
            for (size_t at = 0; at < piece->text.size; at++) {
                if (is_blank(piece->text.data[at])) {
                    pending.space = true;
                    continue;
                }
                release(writer, &pending);
                add_segment(writer, INLINE_TEXT, span_slice(piece->text, at, at + 1));
            }
        } else if (piece->kind == INLINE_OPEN) {
            pending.openers = pending.openers ? pending.openers : piece;
            pending.openers_end = piece + 1;
        } else {
            const bool breaks = piece->kind == INLINE_POINT && is_hard_break(piece->markup);
            pending.space &= !breaks;
            if (piece->kind != INLINE_CLOSE || pending.openers)
                release(writer, &pending);
            add_segment(writer, piece->kind, piece->markup);
            pending.at_line_start = breaks;
        }
    }
    writer->line = (Span){buffer_text(&writer->buffer), writer->buffer.size};
}

/* Until it is closed, an opener's partner is the opener around it. */
static void find_partners(Writer *writer)
{
    size_t open = 0;
    for (size_t i = 0; i < writer->count; i++) {
        Segment *segment = &writer->segments[i];
        segment->partner = open;
        if (segment->kind == INLINE_OPEN) {
            open = i;
        } else if (segment->kind == INLINE_CLOSE) {
            open = writer->segments[open].partner;
            writer->segments[segment->partner].partner = i;
        }
    }
}

/* Empty beyond either end. */
static Span markup_of(const Writer *writer, size_t index)
{
    if (index >= writer->count || writer->segments[index].kind == INLINE_TEXT)
        return span_of("");
    return span_slice(writer->line, writer->segments[index].start, writer->segments[index].end);
}

static bool is_emphasis(const Writer *writer, size_t index)
{
    return is_one_of(byte_at(markup_of(writer, index), 0), "*_~");
}

/* Signs between a letter and punctuation open or close only on the letter's side. Gives whether
 * that stops the emphasis that a run of signs, from `index` in the direction `step`, belongs to. */
static bool is_blocked_by_letter(const Writer *writer, size_t index, int step)
{
    if (writer->form != FORM_ESCAPED || !is_emphasis(writer, index) ||
        writer->segments[index].kind != (step > 0 ? INLINE_OPEN : INLINE_CLOSE))
        return false;
    const Segment *signs = &writer->segments[index];
    const Flank before = md_flank_before(writer->line, signs->start);
    const Flank after = md_flank_at(writer->line, signs->end);
    return step > 0 ? before == FLANK_WORD && after == FLANK_PUNCTUATION
                    : before == FLANK_PUNCTUATION && after == FLANK_WORD;
}

/* Whether the segment is a bare address that would take in what is beside it, or not be found. */
static bool needs_brackets(const Writer *writer, size_t index)
{
    const Span markup = markup_of(writer, index);
    if (!md_is_ascii_alnum(byte_at(markup, 0)))
        return false;
    const Span line = writer->line;
    const char before = byte_at(line, writer->segments[index].start - 1);
    const size_t end = writer->segments[index].end;
    if (md_mail_host_end(markup, md_mailbox_end(markup, 0))) {
        const char after = byte_at(line, md_skip_all(line, end, "."));
        return md_is_ascii_alnum(before) || is_one_of(before, ".+-_@:/") ||
               md_is_ascii_alnum(after) || is_one_of(after, "-_@");
    }
    const size_t rest = md_skip_all(line, end, "?!.,:;'\")");
    return writer->form != FORM_PLAIN &&
           (md_flank_at(line, rest) != FLANK_SPACE || (before && !is_one_of(before, " (")) ||
            markup_of(writer, index - 1).size > 0 ||
            (rest == line.size && writer->place->next_sign == '\\'));
}

/* The signs that would join what is written for a segment, though not what the line has for it. */
static const char *signs_that_join(const Writer *writer, size_t index)
{
    if (needs_brackets(writer, index))
        return "\\!._";
    return is_hard_break(markup_of(writer, index)) ? "\\" : "";
}

/* A letter that would stop emphasis is written as an entity, whose ends are punctuation. */
static void write_text(Writer *writer, size_t index)
{
    const Span line = writer->line;
    const Segment *text = &writer->segments[index];
    const size_t first = is_blocked_by_letter(writer, index - 1, -1) ? text->start : SIZE_MAX;
    const size_t last =
        is_blocked_by_letter(writer, index + 1, 1) ? char_start(line, text->end) : SIZE_MAX;
    for (size_t at = text->start; at < text->end; at = char_end(line, at)) {
        /* No escape keeps a backslash from the bar that ends its cell. */
        const bool ends_cell = writer->place->is_cell && at + 1 == line.size;
        if (at == first || at == last || (ends_cell && line.data[at] == '\\')) {
            buffer_printf(writer->out, "&#%d;", char_at(line, at));
            continue;
        }
        const bool meets_entity =
            at + 1 == last || (first != SIZE_MAX && at == char_end(line, first));
        if (at == writer->block_sign || markdown_is_markup(line, at, writer->place) ||
            (writer->form != FORM_PLAIN && markdown_may_be_markup(line, at)) ||
            (meets_entity && is_one_of(line.data[at], "\\_")) ||
            (at + 1 == text->end && is_one_of(line.data[at], signs_that_join(writer, index + 1))))
            buffer_append_text(writer->out, "\\");
        buffer_append(writer->out, line.data + at, char_end(line, at) - at);
    }
}

static void write_emphasis(Writer *writer, size_t index)
{
    const Span signs = markup_of(writer, index);
    const Segment *segment = &writer->segments[index];
    if (writer->form == FORM_TAGGED) {
        const char *name = signs.data[0] == '~' ? "del" : signs.size == 1 ? "em" : "strong";
        buffer_printf(writer->out, "<%s%s>", segment->kind == INLINE_CLOSE ? "/" : "", name);
        return;
    }
    /* Only stars work within a word. */
    const Segment *opener = &writer->segments[size_min(index, segment->partner)];
    const Segment *closer = &writer->segments[size_max(index, segment->partner)];
    const bool is_in_word = md_flank_before(writer->line, opener->start) == FLANK_WORD ||
                            md_flank_at(writer->line, closer->end) == FLANK_WORD;
    const bool needs_stars = writer->form == FORM_ESCAPED && signs.data[0] == '_' && is_in_word;
    buffer_append(writer->out, needs_stars ? "**" : signs.data, signs.size);
}

static bool starts_html_block(Span markup)
{
    const HtmlToken token = html_next_token(&(HtmlScanner){.source = markup});
    return token.kind == HTML_COMMENT || token.kind == HTML_OTHER ||
           (token.kind != HTML_TEXT && html_element(token.name)->traits & IS_BLOCK);
}

/* Whether the markup at `index` needs keeping apart from the segment before it. */
static bool needs_separator(const Writer *writer, size_t index, bool at_line_start)
{
    const Span markup = markup_of(writer, index);
    if (at_line_start)
        return markup.size > 0 && starts_html_block(markup);
    if (writer->form == FORM_PLAIN || index == 0)
        return false;
    const size_t at = writer->segments[index].start;
    const char before = writer->line.data[at - 1];
    const char first = writer->line.data[at];
    const Span previous = markup_of(writer, index - 1);
    if (previous.size > 0 && before == '$' && !is_one_of(first, " .,"))
        return true;
    if (is_one_of(byte_at(markup, 0), "$:"))
        return md_is_ascii_alnum(before) || is_one_of(before, ":$");
    const bool starts_link = first == '[' || (first == 'w' && needs_brackets(writer, index));
    return previous.size > 0 && markup.size > 0 &&
           ((before == '`' && first == '`') || (before == ']' && starts_link));
}

/* No line may be empty, and one that is a single tag could start a block of HTML. */
static bool can_break_line(const Writer *writer, size_t index)
{
    const size_t rest = index + 1 + (markup_of(writer, index + 1).size > 0);
    return index > (markup_of(writer, 0).size > 0) && rest < writer->count &&
           !is_hard_break(markup_of(writer, index + 1)) && !is_hard_break(markup_of(writer, rest));
}

static void write_markup(Writer *writer, size_t index)
{
    const Span markup = markup_of(writer, index);
    const int size = (int)markup.size;
    if (is_emphasis(writer, index))
        write_emphasis(writer, index);
    else if (is_hard_break(markup) && !can_break_line(writer, index))
        buffer_append_text(writer->out, "<br>");
    else if (!needs_brackets(writer, index))
        buffer_append(writer->out, markup.data, markup.size);
    else if (md_has_at(markup, 0, "www."))
        buffer_printf(writer->out, "[%.*s](<http://%.*s>)", size, markup.data, size, markup.data);
    else
        buffer_printf(writer->out, "<%.*s>", size, markup.data);
}

static void write_form(Writer *writer, size_t origin)
{
    bool at_line_start = writer->place->starts_line;
    writer->block_sign = SIZE_MAX;
    for (size_t i = 0; i < writer->count; i++) {
        Segment *segment = &writer->segments[i];
        if (at_line_start)
            writer->block_sign = markdown_block_sign(writer->line, segment->start, writer->place);
        if (needs_separator(writer, i, at_line_start))
            buffer_append_text(writer->out, SEPARATOR);
        segment->written_start = writer->out->size - origin;
        if (segment->kind == INLINE_TEXT)
            write_text(writer, i);
        else
            write_markup(writer, i);
        segment->written_end = writer->out->size - origin;
        at_line_start = is_hard_break(markup_of(writer, i)) && can_break_line(writer, i);
    }
}

/* Whether the marks are where the segments of markup were written, and nowhere in text. */
static bool marks_match(const Writer *writer, const Marks *marks)
{
    const Mark *mark = marks->items;
    size_t left = marks->count;
    for (size_t i = 0; i < writer->count; i++) {
        const Segment *segment = &writer->segments[i];
        for (; left > 0 && mark->end <= segment->written_start; left--)
            mark++; /* a separator */
        const bool has_mark = left > 0 && mark->start < segment->written_end;
        if (has_mark != (segment->kind != INLINE_TEXT))
            return false;
        if (!has_mark || segment->written_start == segment->written_end)
            continue;
        if (is_emphasis(writer, i) && (mark->kind == MARK_OPEN) != (segment->kind == INLINE_OPEN))
            return false;
        size_t end = 0;
        if (mark->start != segment->written_start)
            return false;
        for (; left > 0 && mark->start < segment->written_end; left--)
            end = size_max(end, mark++->end);
        if (end != segment->written_end)
            return false;
    }
    return true;
}

static bool has_part(Span text, const char *part)
{
    return span_find(text, 0, span_of(part)) < text.size;
}

/* Passes over the forms that reading back cannot vouch for, as parsers differ on long runs of signs
 * and on runs of tildes of two lengths. */
static Form first_form(const Writer *writer)
{
    if (has_part(writer->line, "****") || has_part(writer->line, "____"))
        return FORM_TAGGED;
    return writer->place->is_whole && !has_part(writer->line, "~~") ? FORM_PLAIN : FORM_ESCAPED;
}

/* A passage is read back with any signs of breaks that touch it, as they bear on emphasis. */
static void write_markdown(Writer *writer)
{
    const MarkdownPlace *place = writer->place;
    Buffer *out = writer->out;
    const size_t start = out->size;
    const size_t origin = start - place->follows_tag;
    Marks marks = {0};
    Error unreported;
    for (writer->form = first_form(writer); !out->failed; writer->form++) {
        write_form(writer, origin);
        const size_t end = out->size;
        buffer_append(out, &place->next_sign, place->next_sign != '\0');
        out->failed =
            out->failed || !markdown_find_marks((Span){out->data + origin, out->size - origin},
                                                place->labels, &marks, &unreported);
        const bool is_done = writer->form == FORM_TAGGED || marks_match(writer, &marks);
        buffer_resize(out, is_done ? end : start);
        if (is_done)
            break;
    }
    mem_free(marks.items);
}

static void write_html(const Writer *writer)
{
    for (size_t i = 0; i < writer->count; i++) {
        const Segment *segment = &writer->segments[i];
        const Span bytes = span_slice(writer->line, segment->start, segment->end);
        if (segment->kind == INLINE_TEXT)
            html_escape(bytes, false, writer->out);
        else
            buffer_append(writer->out, bytes.data, bytes.size);
    }
}

static bool is_unchanged(const Passage *passage, const Replacement *replacement)
{
    bool is_same = passage->count == replacement->count;
    for (size_t i = 0; is_same && i < passage->count; i++) {
        const Inline *old = &passage->pieces[i], *new = &replacement->pieces[i];
        is_same = old->kind == new->kind &&
                  (old->kind == INLINE_TEXT ? span_equals(old->text, new->text)
                                            : span_equals(old->markup, new->markup));
    }
    return is_same;
}

void markdown_write_passage(const Passage *passage, const Replacement *replacement, Buffer *out)
{
    Writer writer = {.place = passage->context, .out = out};
    if (is_unchanged(passage, replacement)) {
        buffer_append(out, writer.place->source.data, writer.place->source.size);
        return;
    }
    Error unreported;
    writer.segments = mem_alloc(2 * replacement->count + 1, sizeof(Segment), &unreported);
    if (writer.segments) {
        lay_out(&writer, replacement);
        find_partners(&writer);
    }
    if (!writer.segments || writer.buffer.failed)
        out->failed = true;
    else if (writer.count == 0)
        buffer_append_text(out, "&#32;"); /* a blank line would end the block */
    else if (writer.place->block == BLOCK_HTML)
        write_html(&writer);
    else
        write_markdown(&writer);
    mem_free(writer.segments);
    buffer_free(&writer.buffer);
}
