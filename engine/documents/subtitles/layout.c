#include "engine/documents/subtitles/layout.h"

#include <ctype.h>
#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/tagged_text.h"
#include "engine/text/letters.h"

/* A pair of tags, inside its parent. It is closed at the end of a cue, and opened in the next. */
typedef struct Style {
    const struct Style *parent;
    Span open;
    Span close;
} Style;

/* A word, or as much of one as has one style. */
typedef struct {
    Span text;
    Span following; /* the rest of its piece, from its own start */
    const Style *style;
    size_t word;
    bool is_markup;
    bool follows_space;
} Atom;

/* A point that is not a cue's end, such as a karaoke time. It stays in its cue. */
typedef struct {
    Span markup;
    size_t atom; /* that it comes before */
    size_t part;
} Mark;

typedef struct {
    const CueRun *run;
    Style *styles;
    Atom *atoms;
    size_t atom_count;
    size_t atom_capacity;
    Mark *marks;
    size_t mark_count;
    size_t marks_written;
    size_t word_count;
    size_t first_words[MAX_CUE_PARTS + 1]; /* of each part */
    const Style *style;                    /* now in force, while reading and then writing */
    bool saw_space;
    bool may_break;
} Layout;

bool subtitle_is_gap(int32_t code)
{
    return code < ' ' || (char_is_space(code) && code != 0xA0 && code != 0x202F);
}

bool subtitle_is_wide_letter(int32_t code)
{
    const bool is_hangul = code >= 0xAC00 && code <= 0xD7A3;
    return utf8proc_charwidth(code) == 2 && char_is_letter(code) && !is_hangul;
}

static bool add_atom(Layout *layout, Atom atom, Error *err)
{
    if (!ARRAY_RESERVE(layout->atoms, layout->atom_capacity, layout->atom_count + 1, err))
        return false;
    const int32_t first = char_at(atom.text, 0);
    if (layout->word_count == 0 || layout->saw_space || subtitle_is_wide_letter(first) ||
        (layout->may_break && char_is_letter(first)))
        layout->word_count++;
    atom.word = layout->word_count - 1;
    atom.style = layout->style;
    atom.follows_space = layout->saw_space;
    layout->atoms[layout->atom_count++] = atom;
    layout->saw_space = layout->may_break = false;
    return true;
}

static bool add_text(Layout *layout, Span text, Error *err)
{
    for (size_t at = 0, end; at < text.size; at = end) {
        end = char_end(text, at);
        if (char_is_space(char_at(text, at)) || subtitle_is_gap(char_at(text, at))) {
            layout->saw_space = true;
            continue;
        }
        while (end < text.size && !subtitle_is_gap(char_at(text, end)) &&
               !subtitle_is_wide_letter(char_at(text, end)))
            end = char_end(text, end);
        const Atom atom = {.text = span_slice(text, at, end), .following = span_from(text, at)};
        if (!add_atom(layout, atom, err))
            return false;
    }
    return true;
}

static bool ends_part(const CueRun *run, size_t part, Span point)
{
    const Span source = run->parts[part].source;
    return part + 1 < run->count && point.data == source.data + source.size;
}

static bool read_pieces(Layout *layout, const Replacement *replacement, Error *err)
{
    layout->styles = mem_alloc(replacement->count, sizeof(Style), err);
    layout->marks = mem_alloc(replacement->count, sizeof(Mark), err);
    bool ok = layout->styles && layout->marks;
    size_t part = 0;
    for (size_t i = 0; ok && i < replacement->count; i++) {
        const Inline *piece = &replacement->pieces[i];
        const Style *outer = layout->style;
        if (piece->kind == INLINE_TEXT) {
            ok = add_text(layout, piece->text, err);
        } else if (piece->kind == INLINE_OPAQUE) {
            ok = add_atom(layout, (Atom){.text = piece->markup, .is_markup = true}, err);
        } else if (piece->kind == INLINE_OPEN) {
            layout->styles[i] = (Style){.parent = outer, .open = piece->markup};
            layout->style = &layout->styles[i];
        } else if (piece->kind == INLINE_CLOSE) {
            if (outer)
                layout->styles[outer - layout->styles].close = piece->markup;
            layout->style = outer ? outer->parent : NULL;
        } else if (ends_part(layout->run, part, piece->markup)) {
            layout->first_words[++part] = layout->word_count;
            layout->may_break = true;
        } else {
            layout->marks[layout->mark_count++] = (Mark){piece->markup, layout->atom_count, part};
        }
    }
    return ok;
}

/* Moves cues' ends until each cue has a word. With too few words, some are shown for longer. */
static void share_words(Layout *layout)
{
    const size_t parts = layout->run->count, words = layout->word_count;
    size_t *first = layout->first_words;
    for (size_t i = 1; i < parts; i++) {
        first[i] = words < parts
                       ? i * words / parts
                       : size_min(size_max(first[i], first[i - 1] + 1), words - parts + i);
    }
    first[parts] = words;
}

static void append_span(Buffer *out, Span text)
{
    buffer_append(out, text.data, text.size);
}

static bool is_within(const Style *style, const Style *outer)
{
    while (style && style != outer)
        style = style->parent;
    return style == outer;
}

static void close_styles(Layout *layout, const Style *next, Buffer *out)
{
    for (; layout->style && !is_within(next, layout->style); layout->style = layout->style->parent)
        append_span(out, layout->style->close);
}

static void open_styles(Layout *layout, const Style *next, Buffer *out)
{
    if (!next || next == layout->style)
        return;
    open_styles(layout, next->parent, out);
    append_span(out, next->open);
    layout->style = next;
}

/* What stands for the text's first character, if that could start a tag or end an arrow. SubRip has
 * no escapes, and braces have none in either format, so those get a look-alike. */
static const char *stand_in(Span text, bool is_vtt, const Buffer *out)
{
    const int next = text.size > 1 ? (unsigned char)text.data[1] : 0;
    if (text.data[0] == '{' && (text.size < 3 || next == '\\' || text.data[2] == ':'))
        return "\uFF5B";
    if (is_vtt)
        return entity_for(text.data[0]);
    const bool is_number = isdigit(next) && !memchr(text.data, ':', size_min(text.size, 5));
    if (text.data[0] == '<' && !is_number && next != ' ' && next != '=')
        return "\u2039";
    const bool follows_dash = out->size > 0 && out->data[out->size - 1] == '-';
    return text.data[0] == '>' && follows_dash ? "\u203A" : NULL;
}

static void write_atom(const Atom *atom, bool is_vtt, Buffer *out)
{
    for (size_t at = 0; at < atom->text.size; at++) {
        const char *escape =
            atom->is_markup ? NULL : stand_in(span_from(atom->following, at), is_vtt, out);
        append_span(out, escape ? span_of(escape) : span_slice(atom->text, at, at + 1));
    }
}

static void write_marks(Layout *layout, size_t part, size_t atom, Buffer *out)
{
    for (; layout->marks_written < layout->mark_count; layout->marks_written++) {
        const Mark *mark = &layout->marks[layout->marks_written];
        if (mark->part > part || mark->atom > atom)
            return;
        close_styles(layout, NULL, out);
        append_span(out, mark->markup);
    }
}

static size_t atom_width(const Atom *atom)
{
    return text_width(atom->text) + atom->follows_space;
}

/* At the start of a line, a dash would be a new speaker and a last number the next cue's. */
static bool may_start_line(const Atom *atom, bool is_last)
{
    const int32_t first = char_at(atom->text, 0);
    return utf8proc_category(first) != UTF8PROC_CATEGORY_PD && (!is_last || char_is_letter(first));
}

/* Writes the atoms in [first, end) as lines of about one width. */
static void write_part(Layout *layout, size_t part, size_t first, size_t end, Buffer *out)
{
    const CuePart *old = &layout->run->parts[part];
    size_t remaining = 0, line = 0;
    for (size_t i = first; i < end; i++)
        remaining += atom_width(&layout->atoms[i]);
    size_t lines = old->lines + (old->may_grow && remaining > USUAL_LINE_WIDTH + 1);
    for (size_t i = first; i < end; i++) {
        const Atom *atom = &layout->atoms[i];
        const size_t width = atom_width(atom);
        close_styles(layout, atom->style, out);
        if (i > first && lines > 1 && atom->word != atom[-1].word &&
            (2 * line + width) * lines > 2 * remaining && may_start_line(atom, i + 1 == end)) {
            append_span(out, layout->run->line_break);
            remaining -= line;
            line = 0;
            lines--;
        } else if (i > first && atom->follows_space) {
            buffer_append_text(out, " ");
        }
        write_marks(layout, part, i, out);
        open_styles(layout, atom->style, out);
        write_atom(atom, layout->run->is_vtt, out);
        line += width;
    }
    close_styles(layout, NULL, out);
    write_marks(layout, part, SIZE_MAX, out);
}

static void write_parts(Layout *layout, Buffer *out)
{
    const CuePart *parts = layout->run->parts;
    for (size_t part = 0, first = 0; part < layout->run->count; part++) {
        const size_t *words = &layout->first_words[part];
        while (layout->atoms[first].word < words[0])
            first++;
        size_t end = first;
        while (end < layout->atom_count &&
               layout->atoms[end].word < size_max(words[1], words[0] + 1))
            end++;
        if (part > 0) {
            const char *gap = parts[part - 1].source.data + parts[part - 1].source.size;
            buffer_append(out, gap, (size_t)(parts[part].source.data - gap));
        }
        write_part(layout, part, first, end, out);
    }
}

void cue_run_write(const Passage *passage, const Replacement *replacement, Buffer *out)
{
    Layout layout = {.run = passage->context};
    Error err;
    if (!read_pieces(&layout, replacement, &err)) {
        out->failed = true;
    } else if (layout.word_count == 0) {
        buffer_append(out, layout.run->parts[0].source.data, passage->end - passage->start);
    } else {
        share_words(&layout);
        write_parts(&layout, out);
    }
    mem_free(layout.styles);
    mem_free(layout.atoms);
    mem_free(layout.marks);
}
