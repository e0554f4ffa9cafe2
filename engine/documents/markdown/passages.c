#include "engine/documents/markdown/passages.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/html/elements.h"
#include "engine/documents/html/text.h"
#include "engine/documents/markdown/syntax.h"
#include "engine/text/letters.h"

/* The text being cut. Marks' offsets are within it. */
typedef struct {
    PassageCutter *cutter;
    Span text;
    size_t offset; /* in the source */
    MarkdownPlace place;
    size_t words_end; /* of the last text that had a letter */
    Error *err;
} Cut;

static Span text_of(const Cut *cut, Mark mark)
{
    return span_slice(cut->text, mark.start, mark.end);
}

static Span source_of(const Cut *cut, size_t start, size_t end)
{
    return span_slice(cut->cutter->document->source, cut->offset + start, cut->offset + end);
}

static HtmlToken tag_of(const Cut *cut, Mark mark)
{
    return html_next_token(&(HtmlScanner){.source = text_of(cut, mark)});
}

static bool has_tag_name(Span tag, Span name)
{
    return is_one_of(byte_at(tag, name.size + 1), BLANKS "/>") &&
           html_same_name(span_slice(tag, 1, name.size + 1), name);
}

static bool keeps_text(HtmlToken tag)
{
    if (tag.kind != HTML_START_TAG || tag.is_self_closed)
        return false;
    const unsigned traits = html_element(tag.name)->traits;
    if (traits & IS_VOID)
        return false;
    return tag.translate == TRANSLATE_NO || traits & IS_SEALED ||
           (traits & IS_CODE && tag.translate != TRANSLATE_YES) ||
           html_is_listed(tag.name, span_of("script style"));
}

static bool has_letter(Span text)
{
    for (size_t at = 0; at < text.size;
         at = size_max(char_end(text, at), md_entity_end(text, at))) {
        if (char_is_letter(char_at(text, at)))
            return true;
    }
    return false;
}

/* Tags that are still open find no partner beyond a block's tag or the end of a pair. */
static void abandon_open_tags(PassageCutter *cutter)
{
    while (cutter->open_count > 0 &&
           cutter->marks.items[cutter->open[cutter->open_count - 1]].kind == MARK_TAG)
        cutter->open_count--;
}

/* The last mark closes the last open one. A pair with nothing to translate becomes one mark, but
 * emphasis stays a pair, since how it is written depends on its neighbours. */
static void close_pair(Cut *cut, bool is_kept)
{
    Marks *marks = &cut->cutter->marks;
    const size_t first = cut->cutter->open[--cut->cutter->open_count];
    Mark *opener = &marks->items[first];
    Mark *closer = &marks->items[marks->count - 1];
    if (is_one_of(cut->text.data[opener->start], "*_~") ||
        (!is_kept && cut->words_end > opener->end)) {
        opener->kind = MARK_OPEN;
        closer->kind = MARK_CLOSE;
        return;
    }
    const bool is_anchor = opener->kind == MARK_TAG && opener->end == closer->start;
    *opener = (Mark){is_anchor ? MARK_POINT : MARK_OPAQUE, opener->start, closer->end};
    marks->count = first + 1;
    cut->words_end = size_min(cut->words_end, opener->start);
}

/* For the last mark, a tag. Gives whether it awaits a partner. */
static bool sort_tag(Cut *cut, Mark *mark)
{
    PassageCutter *cutter = cut->cutter;
    const HtmlToken tag = tag_of(cut, *mark);
    const unsigned traits = html_element(tag.name)->traits;
    /* A block of HTML is one only while its first tag stays where it is. */
    if (traits & IS_BLOCK || (cut->place.block == BLOCK_HTML && mark->start == 0)) {
        abandon_open_tags(cutter);
        mark->kind = MARK_BREAK;
    } else if (traits & IS_LINE_BREAK) {
        mark->kind = MARK_BREAK;
    } else if (traits & IS_VOID || tag.is_self_closed) {
        mark->kind = traits & IS_PICTURE ? MARK_OPAQUE : MARK_POINT;
    } else if (tag.kind == HTML_START_TAG) {
        return true;
    } else {
        /* Looking only a little way down keeps the time linear. */
        for (size_t i = cutter->open_count; i > 0 && cutter->open_count - i < 4; i--) {
            const Mark opener = cutter->marks.items[cutter->open[i - 1]];
            if (opener.kind != MARK_TAG)
                break;
            if (!has_tag_name(text_of(cut, opener), tag.name))
                continue;
            cutter->open_count = i;
            close_pair(cut, keeps_text(tag_of(cut, opener)));
            break;
        }
    }
    return false;
}

/* Leaves no mark within another, and as MARK_TAG only tags that have no partner. */
static bool pair_marks(Cut *cut)
{
    PassageCutter *cutter = cut->cutter;
    Marks *marks = &cutter->marks;
    const size_t found = marks->count;
    if (!ARRAY_RESERVE(cutter->open, cutter->open_capacity, found + 1, cut->err))
        return false;
    marks->count = cutter->open_count = 0;
    for (size_t i = 0, at = 0; i < found; i++) {
        if (marks->items[i].start < at)
            continue;
        Mark *mark = &marks->items[marks->count++];
        *mark = marks->items[i];
        if (has_letter(span_slice(cut->text, at, mark->start)))
            cut->words_end = mark->start;
        at = mark->end;
        if (mark->kind == MARK_CLOSE) {
            abandon_open_tags(cutter);
            close_pair(cut, false);
        } else if (mark->kind == MARK_OPEN || (mark->kind == MARK_TAG && sort_tag(cut, mark))) {
            cutter->open[cutter->open_count++] = marks->count - 1;
        }
    }
    return true;
}

static bool add_piece(Cut *cut, InlineKind kind, Span text, Span markup)
{
    PassageCutter *cutter = cut->cutter;
    if (!ARRAY_RESERVE(cutter->pieces, cutter->piece_capacity, cutter->piece_count + 1, cut->err))
        return false;
    cutter->pieces[cutter->piece_count++] = (Inline){kind, text, markup};
    return true;
}

/* Moves what the scratch buffer holds to the arena. */
static bool keep_scratch(Cut *cut, Span *kept)
{
    Buffer *scratch = &cut->cutter->scratch;
    Arena *arena = &cut->cutter->document->arena;
    *kept = (Span){arena_copy(arena, buffer_text(scratch), scratch->size, cut->err), scratch->size};
    buffer_resize(scratch, 0);
    return kept->data && buffer_check(scratch, cut->err);
}

static bool end_text(Cut *cut)
{
    Span text;
    if (cut->cutter->scratch.size == 0)
        return buffer_check(&cut->cutter->scratch, cut->err);
    return keep_scratch(cut, &text) && add_piece(cut, INLINE_TEXT, text, span_of(""));
}

static void append_space(Buffer *out)
{
    if (out->size == 0 || out->data[out->size - 1] != ' ')
        buffer_append_text(out, " ");
}

/* An unknown entity or a template's code in the text is opaque. */
static bool decode_html(Cut *cut, Span text)
{
    while (text.size > 0) {
        const Span code = html_decode(text, &cut->cutter->scratch).markup;
        const size_t start = (size_t)(code.data - cut->text.data);
        const Span kept = source_of(cut, start, start + code.size);
        if (code.size > 0 && !(end_text(cut) && add_piece(cut, INLINE_OPAQUE, kept, kept)))
            return false;
        text = span_from(text, (size_t)(code.data - text.data) + code.size);
    }
    return true;
}

/* Gathers text in the scratch buffer. */
static bool decode(Cut *cut, size_t start, size_t end)
{
    const Span text = span_slice(cut->text, start, end);
    if (cut->place.block == BLOCK_HTML)
        return decode_html(cut, text);
    for (size_t at = 0; at < text.size; at++) {
        const size_t entity = md_entity_end(text, at);
        if (entity) {
            if (!decode_html(cut, span_slice(text, at, entity)))
                return false;
            at = entity - 1;
        } else if (is_one_of(text.data[at], BLANKS)) {
            append_space(&cut->cutter->scratch);
        } else {
            at += text.data[at] == '\\' && md_is_ascii_punctuation(byte_at(text, at + 1));
            buffer_append(&cut->cutter->scratch, text.data + at, 1);
        }
    }
    return true;
}

/* What a reader sees of an opaque piece, near enough for a model to read. */
static Span seen_text(Span markup)
{
    const char first = markup.data[0];
    if (first == '`') {
        const size_t fence = md_run_end(markup, 0);
        return span_trim(span_slice(markup, fence, size_max(fence, markup.size - fence)));
    }
    if (first == '<' && md_autolink_end(markup, 0))
        return span_slice(markup, 1, markup.size - 1);
    if (first == '<') {
        const size_t start = size_min(span_find(markup, 0, span_of(">")) + 1, markup.size);
        return span_trim(span_slice(markup, start, span_find(markup, start, span_of("<"))));
    }
    if (first != '[' && first != '!')
        return markup;
    const size_t start = md_skip_all(markup, 0, "![`*");
    size_t end = span_find(markup, start, span_of("]"));
    while (end > start && is_one_of(markup.data[end - 1], "`*"))
        end--;
    return span_slice(markup, start, end);
}

/* A link whose text is its label gets that label written out, since the text will change. */
static bool add_closer(Cut *cut, Mark mark, size_t text_start)
{
    Span markup = source_of(cut, mark.start, mark.end);
    if (span_equals(markup, span_of("]")) || span_equals(markup, span_of("][]"))) {
        Buffer *scratch = &cut->cutter->scratch;
        buffer_append_text(scratch, "][");
        for (size_t at = text_start; at <= mark.start; at++) {
            if (is_one_of(cut->text.data[at], BLANKS))
                append_space(scratch);
            else
                buffer_append(scratch, cut->text.data + at, 1);
        }
        if (!keep_scratch(cut, &markup))
            return false;
    }
    return add_piece(cut, INLINE_CLOSE, span_of(""), markup);
}

static bool add_pieces(Cut *cut, const Mark *marks, size_t count, size_t at, size_t end)
{
    size_t link_text = 0;
    cut->cutter->piece_count = 0;
    for (const Mark *mark = marks; mark < marks + count; at = mark++->end) {
        const Span markup = source_of(cut, mark->start, mark->end);
        if (!decode(cut, at, mark->start))
            return false;
        if (mark->kind == MARK_BREAK)
            append_space(&cut->cutter->scratch);
        bool ok = end_text(cut);
        if (mark->kind == MARK_OPEN && markup.data[0] == '[')
            link_text = mark->end;
        if (mark->kind == MARK_CLOSE)
            ok = ok && add_closer(cut, *mark, link_text);
        else if (mark->kind == MARK_OPAQUE)
            ok = ok && add_piece(cut, INLINE_OPAQUE, seen_text(markup), markup);
        else
            ok = ok && add_piece(cut, mark->kind == MARK_OPEN ? INLINE_OPEN : INLINE_POINT,
                                 span_of(""), markup);
        if (!ok)
            return false;
    }
    return decode(cut, at, end) && end_text(cut);
}

/* Adds the passage between the offsets, which has marks `first` to `last`, if it has words. */
static bool add_passage(Cut *cut, size_t first, size_t last, size_t start, size_t end)
{
    PassageCutter *cutter = cut->cutter;
    if (cutter->kept_depth > 0)
        return true;
    start = size_min(md_skip_all(cut->text, start, BLANKS), end);
    const size_t least = last > first ? cutter->marks.items[last - 1].end : start;
    while (end > least && is_one_of(cut->text.data[end - 1], BLANKS))
        end--;
    if (!add_pieces(cut, last > first ? cutter->marks.items + first : &(Mark){0}, last - first,
                    start, end))
        return false;
    bool has_words = false;
    for (size_t i = 0; i < cutter->piece_count && !has_words; i++)
        has_words = cutter->pieces[i].kind == INLINE_TEXT && has_letter(cutter->pieces[i].text);
    if (!has_words)
        return true;

    MarkdownPlace place = cut->place;
    place.source = source_of(cut, start, end);
    place.is_whole = start == 0 && end == cut->text.size;
    place.follows_tag = byte_at(cut->text, start - 1) == '>';
    if (is_one_of(byte_at(cut->text, end), "\\<"))
        place.next_sign = cut->text.data[end];
    place.follows_definition &= start == 0;
    if (start > 0)
        place.starts_line = md_starts_line(cut->text, start);
    const Passage passage = {
        .pieces = cutter->pieces,
        .count = cutter->piece_count,
        .start = cut->offset + start,
        .end = cut->offset + end,
        .context = arena_copy(&cutter->document->arena, &place, sizeof place, cut->err),
    };
    return passage.context && document_add(cutter->document, passage, cut->err);
}

/* How many elements of the kept one's name are open after a tag that has no partner. */
static size_t kept_depth_after(PassageCutter *cutter, HtmlToken tag)
{
    if (cutter->kept_depth == 0) {
        cutter->kept_name = tag.name;
        return keeps_text(tag);
    }
    if (!html_same_name(tag.name, cutter->kept_name) || tag.is_self_closed)
        return cutter->kept_depth;
    return tag.kind == HTML_END_TAG ? cutter->kept_depth - 1 : cutter->kept_depth + 1;
}

static bool cut_at_breaks(Cut *cut)
{
    PassageCutter *cutter = cut->cutter;
    const Marks *marks = &cutter->marks;
    size_t first = 0, start = 0, depth = 0;
    for (size_t i = 0; i < marks->count; i++) {
        const Mark mark = marks->items[i];
        depth += mark.kind == MARK_OPEN;
        depth -= mark.kind == MARK_CLOSE;
        if (depth > 0 || (mark.kind != MARK_BREAK && mark.kind != MARK_TAG))
            continue;
        const size_t kept_depth = kept_depth_after(cutter, tag_of(cut, mark));
        if (mark.kind == MARK_TAG && kept_depth == cutter->kept_depth)
            continue;
        if (!add_passage(cut, first, i, start, mark.start))
            return false;
        cutter->kept_depth = kept_depth;
        first = i + 1;
        start = mark.end;
    }
    return add_passage(cut, first, marks->count, start, cut->text.size);
}

bool markdown_add_passages(PassageCutter *cutter, size_t start, size_t end, MarkdownPlace place,
                           Error *err)
{
    Span text = {cutter->text + start, end - start};
    const size_t indent = md_skip_all(text, 0, BLANKS);
    text = span_from(text, indent);
    while (is_one_of(byte_at(text, text.size - 1), BLANKS))
        text.size--;
    Cut cut = {cutter, text, start + indent, place, .err = err};
    const bool was_kept = cutter->kept_depth > 0;
    const bool is_html = place.block == BLOCK_HTML;
    const bool ok = (is_html ? markdown_find_html_marks(text, &cutter->marks, err)
                             : markdown_find_marks(text, place.labels, &cutter->marks, err)) &&
                    pair_marks(&cut) && cut_at_breaks(&cut);
    /* Prose that names a tag, and never closes it, hides no more than its own block. */
    if (!is_html && !was_kept)
        cutter->kept_depth = 0;
    return ok;
}

void passage_cutter_free(PassageCutter *cutter)
{
    mem_free(cutter->marks.items);
    mem_free(cutter->open);
    mem_free(cutter->pieces);
    buffer_free(&cutter->scratch);
}
