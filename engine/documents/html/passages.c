#include "engine/documents/html/passages.h"

#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/documents/html/tokens.h"
#include "engine/text/letters.h"

/* The parts from `first` up to `end`. */
typedef struct {
    const HtmlRun *run;
    size_t first;
    size_t end;
} Range;

size_t html_letter_count(Span text)
{
    size_t count = 0;
    for (size_t at = 0; at < text.size; at = char_end(text, at))
        count += char_is_letter(char_at(text, at));
    return count;
}

static Span text_of(const HtmlRun *run, size_t index)
{
    return run_text(run, run->parts[index].text_start, run->parts[index].text_end);
}

static bool has_words(Range range, size_t index)
{
    return range.run->parts[index].kind == PART_TEXT &&
           html_letter_count(text_of(range.run, index)) > 0;
}

/* What a reader sees from the start of one part to the start of another. */
static Span text_between(const HtmlRun *run, size_t first, size_t end)
{
    return run_text(run, run->parts[first].text_start,
                    end < run->count ? run->parts[end].text_start : run->text.size);
}

static utf8proc_category_t first_category(Span text)
{
    const size_t at = spaces_end(text, 0);
    return at < text.size ? utf8proc_category(char_at(text, at)) : UTF8PROC_CATEGORY_ZS;
}

static bool is_paired(Range range, size_t index)
{
    const size_t partner = range.run->parts[index].partner;
    return partner != index && partner >= range.first && partner < range.end;
}

static bool is_needless_at_edge(Range range, size_t index)
{
    switch (range.run->parts[index].kind) {
    case PART_TEXT:
        return span_trim(text_of(range.run, index)).size == 0;
    case PART_TAG:
        return !is_paired(range, index);
    default:
        return range.run->parts[index].kind != PART_OPAQUE;
    }
}

/* Leaves out white space, points and lone tags at the edges, and pairs around the whole. */
static Range trimmed(Range range)
{
    while (range.first < range.end) {
        if (is_needless_at_edge(range, range.first))
            range.first++;
        else if (is_needless_at_edge(range, range.end - 1) ||
                 (is_paired(range, range.first) &&
                  range.run->parts[range.first].partner == range.end - 1))
            range.end--;
        else
            break;
    }
    return range;
}

static bool may_start_label(Span text)
{
    const utf8proc_category_t start = utf8proc_category(char_at(text, 0));
    return start == UTF8PROC_CATEGORY_LU || start == UTF8PROC_CATEGORY_ND;
}

/* Whether a pair could be an entry of a menu. Word processors cut sentences into spans, but those
 * touch, and have the spaces inside. */
static bool is_label(Range range, size_t open)
{
    const Part *parts = range.run->parts;
    const size_t close = parts[open].partner;
    const Span text = text_between(range.run, open, close);
    const Span words = span_trim(text);
    if (parts[open].is_link || words.size == 0)
        return true;
    const bool touches = (open > range.first && parts[open - 1].kind == PART_TAG) ||
                         (close + 1 < range.end && parts[close + 1].kind == PART_TAG);
    return !(touches && words.size < text.size) && may_start_label(words);
}

/* Whether all its words are in labels. */
static bool is_menu(Range range)
{
    size_t labels = 0;
    for (size_t i = range.first; i < range.end; i++) {
        if (has_words(range, i))
            return false;
        if (!is_paired(range, i))
            continue;
        if (!is_label(range, i))
            return false;
        labels++;
        i = range.run->parts[i].partner;
    }
    return labels > 1;
}

/* Whether it starts with a pair that only a style sheet parts from the rest: <b>Next</b>Setup. */
static bool starts_with_heading(Range range)
{
    if (range.first == range.end || !is_paired(range, range.first))
        return false;
    const size_t close = range.run->parts[range.first].partner;
    const Span heading = text_between(range.run, range.first, close);
    const Span rest = text_between(range.run, close, range.end);
    if (heading.size < 3 || rest.size == 0)
        return false;
    const int32_t last = char_at(heading, char_start(heading, heading.size));
    return utf8proc_category(last) == UTF8PROC_CATEGORY_LL && may_start_label(rest);
}

static bool is_lone_tag(Range range, size_t index)
{
    return range.run->parts[index].kind == PART_TAG && !is_paired(range, index);
}

static bool is_opaque_element(Range range, size_t index)
{
    const Part *part = &range.run->parts[index];
    return part->kind == PART_OPAQUE && part->markup.data[0] == '<';
}

static bool has_part(Range range, bool (*matches)(Range, size_t))
{
    for (size_t i = range.first; i < range.end; i++) {
        if (matches(range, i))
            return true;
    }
    return false;
}

static Inline piece_of(const HtmlRun *run, size_t index, bool tags_are_points)
{
    const Part *part = &run->parts[index];
    if (part->kind == PART_TEXT)
        return (Inline){.kind = INLINE_TEXT, .text = text_of(run, index)};
    if (part->kind == PART_OPAQUE)
        return (Inline){INLINE_OPAQUE, text_of(run, index), part->markup};
    Inline piece = {INLINE_POINT, span_of(""), part->markup};
    if (part->kind == PART_TAG && !tags_are_points)
        piece.kind = part->partner > index ? INLINE_OPEN : INLINE_CLOSE;
    return piece;
}

static Span without_spaces(Span text, bool at_start, bool at_end)
{
    while (at_start && text.size > 0 && html_is_space(text.data[0]))
        text = span_from(text, 1);
    while (at_end && text.size > 0 && html_is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

static bool add_passage(Range range, bool tags_are_points, Document *document, Error *err)
{
    const Span first = without_spaces(range.run->parts[range.first].markup, true, false);
    const Span last = without_spaces(range.run->parts[range.end - 1].markup, false, true);
    const Passage passage = {
        .pieces = mem_alloc(range.end - range.first, sizeof(Inline), err),
        .count = range.end - range.first,
        .start = (size_t)(first.data - document->source.data),
        .end = (size_t)(last.data - document->source.data) + last.size,
        .context = document->state,
    };
    bool ok = passage.pieces != NULL;
    for (size_t i = 0; ok && i < passage.count; i++) {
        Inline *piece = &passage.pieces[i];
        *piece = piece_of(range.run, range.first + i, tags_are_points);
        if (piece->kind == INLINE_TEXT)
            piece->text = without_spaces(piece->text, i == 0, i + 1 == passage.count);
        piece->text.data = arena_copy(&document->arena, piece->text.data, piece->text.size, err);
        ok = piece->text.data != NULL;
    }
    ok = ok && document_add(document, passage, err);
    mem_free(passage.pieces);
    return ok;
}

static bool add_range(Range range, Document *document, Error *err);

static bool add_labels(Range range, Document *document, Error *err)
{
    for (size_t i = range.first; i < range.end; i++) {
        if (!is_paired(range, i))
            continue;
        const Range label = {range.run, i + 1, range.run->parts[i].partner};
        if (!add_range(label, document, err))
            return false;
        i = label.end;
    }
    return true;
}

static bool add_between_lone_tags(Range range, Document *document, Error *err)
{
    size_t first = range.first;
    for (size_t i = first; i <= range.end; i++) {
        if (i < range.end && !is_lone_tag(range, i))
            continue;
        if (!add_range((Range){range.run, first, i}, document, err))
            return false;
        first = i + 1;
    }
    return true;
}

/* An element that moved past a lone tag would change the page's tree. So beside one, pairs become
 * points, which keep their order. Opaque elements cannot, and the passage is cut instead. */
static bool add_range(Range range, Document *document, Error *err)
{
    for (range = trimmed(range); starts_with_heading(range); range = trimmed(range)) {
        const Range heading = {range.run, range.first, range.run->parts[range.first].partner + 1};
        if (!add_range(heading, document, err))
            return false;
        range.first = heading.end;
    }
    if (is_menu(range))
        return add_labels(range, document, err);
    if (!has_part(range, has_words))
        return true;
    const bool has_lone_tag = has_part(range, is_lone_tag);
    if (has_lone_tag && has_part(range, is_opaque_element))
        return add_between_lone_tags(range, document, err);
    return add_passage(range, has_lone_tag, document, err);
}

/* Whether the words, which begin at `first`, go on in lower case after a line break. */
static bool is_mid_sentence(const HtmlRun *run, size_t first, size_t line_break)
{
    size_t next = line_break + 1;
    while (next < run->count && run->parts[next].kind != PART_LINE_BREAK)
        next++;
    const Span before = text_between(run, first, line_break);
    const Span after = span_trim(text_between(run, line_break, next));
    if (first_category(after) != UTF8PROC_CATEGORY_LL)
        return false;
    const int32_t last = char_at(before, char_start(before, spaces_start(before, 0, before.size)));
    const Span word = span_slice(after, 0, word_end(after, 0));
    const bool is_address = memchr(word.data, '@', word.size) ||
                            memchr(word.data, '/', word.size) ||
                            memchr(word.data, '.', word.size - 1);
    return (char_is_letter(last) || last == ',') && !is_address;
}

bool html_add_passages(HtmlRun *run, Document *document, Error *err)
{
    if (!buffer_check(&run->text, err))
        return false;
    size_t first = 0;
    utf8proc_category_t opening = UTF8PROC_CATEGORY_ZS; /* of the first character since then */
    for (size_t i = 0; i <= run->count; i++) {
        const PartKind kind = i < run->count ? run->parts[i].kind : PART_KEPT;
        /* The lines of an address, a poem or a list are passages of their own. */
        const bool ends_line = kind == PART_LINE_BREAK &&
                               (opening != UTF8PROC_CATEGORY_LU || !is_mid_sentence(run, first, i));
        if (kind == PART_KEPT || ends_line) {
            if (!add_range((Range){run, first, i}, document, err))
                return false;
            first = i + 1;
            opening = UTF8PROC_CATEGORY_ZS;
        } else if (opening == UTF8PROC_CATEGORY_ZS) {
            opening = first_category(text_of(run, i));
        }
    }
    run->count = 0;
    if (run->text.size > 0)
        buffer_resize(&run->text, 0);
    return true;
}
