/* HTML and XHTML, as whole pages or fragments. Tags and text are gathered into runs, in which an
 * element with nothing to translate becomes one part. */
#include <ctype.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/documents/formats.h"
#include "engine/documents/html/elements.h"
#include "engine/documents/html/passages.h"
#include "engine/documents/html/text.h"
#include "engine/documents/source_lines.h"

enum {
    LONGEST_MARK = 24, /* bytes of a footnote's mark or an exponent, and its parts */
    LONGEST_SYMBOL = 3 /* letters before an exponent; a mark follows more */
};

typedef struct {
    Document *document;
    HtmlScanner scanner;
    HtmlNesting nesting;
    HtmlRun run;
    size_t words_end; /* the run's parts from here on have no text to translate */
} Reader;

static bool is_kept(const Reader *reader)
{
    return html_state(&reader->nesting) & IS_CODE;
}

/* Its text is what the run has gained since the part before. */
static bool add_part(Reader *reader, PartKind kind, Span markup, Error *err)
{
    HtmlRun *run = &reader->run;
    if (!ARRAY_RESERVE(run->parts, run->capacity, run->count + 1, err))
        return false;
    run->parts[run->count] = (Part){
        .kind = kind != PART_TAG && is_kept(reader) ? PART_KEPT : kind,
        .markup = markup,
        .text_start = run->count > 0 ? run->parts[run->count - 1].text_end : 0,
        .text_end = run->text.size,
        .partner = run->count,
    };
    if (run->parts[run->count++].kind == PART_TEXT)
        reader->words_end = run->count;
    return true;
}

/* Within svg or math nothing ends the sentence around them. */
static bool end_run(Reader *reader, Span tag, Error *err)
{
    if (html_state(&reader->nesting) & IS_FOREIGN)
        return add_part(reader, PART_KEPT, tag, err);
    reader->words_end = 0;
    return html_add_passages(&reader->run, reader->document, err);
}

static bool read_text(Reader *reader, Span text, Error *err)
{
    if (html_state(&reader->nesting) & IS_SEALED)
        return add_part(reader, PART_KEPT, text, err);
    while (text.size > 0) {
        const HtmlCode code = html_decode(text, &reader->run.text);
        const size_t size = (size_t)(code.markup.data - text.data);
        if (size > 0 && !add_part(reader, PART_TEXT, span_slice(text, 0, size), err))
            return false;
        buffer_append(&reader->run.text, code.markup.data, code.markup.size);
        if (code.markup.size > 0 &&
            !add_part(reader, code.is_statement ? PART_KEPT : PART_OPAQUE, code.markup, err))
            return false;
        text = span_from(text, size + code.markup.size);
    }
    return true;
}

/* A point is no white space, so text with a space goes before it. */
static bool add_line_break(Reader *reader, Span markup, Error *err)
{
    HtmlRun *run = &reader->run;
    const bool after_text = run->count > 0 && run->parts[run->count - 1].kind == PART_TEXT;
    if (!after_text || run->text.size == 0 || run->text.data[run->text.size - 1] != ' ')
        buffer_append_text(&run->text, " ");
    if (after_text)
        run->parts[run->count - 1].text_end = run->text.size;
    else if (!add_part(reader, PART_TEXT, span_slice(markup, 0, 0), err))
        return false;
    return add_part(reader, PART_LINE_BREAK, markup, err);
}

static bool read_start_tag(Reader *reader, HtmlToken tag, Error *err)
{
    const HtmlElement *element = html_element(tag.name);
    const OpenElement opened = {.element = element, .tag = tag, .mark = reader->run.count};
    if (!html_open(&reader->nesting, opened, err))
        return false;
    if (element->traits & IS_BLOCK)
        return end_run(reader, tag.markup, err);
    if (element->traits & IS_LINE_BREAK)
        return add_line_break(reader, tag.markup, err);
    if (tag.is_self_closed || element->traits & IS_VOID)
        return add_part(reader, element->traits & IS_PICTURE ? PART_OPAQUE : PART_POINT, tag.markup,
                        err);
    if (!add_part(reader, PART_TAG, tag.markup, err))
        return false;
    reader->run.parts[opened.mark].is_link = element->traits & IS_LINK;
    return true;
}

/* For the run's last element, a superscript or subscript: a footnote's mark is a point, an exponent
 * or index is opaque, and words are text. */
static PartKind kind_of_script(const HtmlRun *run, size_t open, unsigned traits)
{
    const size_t start = run->parts[open].text_start;
    const Span text = run_text(run, start, run->text.size);
    if (text.size == 0 || text.size > LONGEST_MARK || run->count - open > LONGEST_MARK ||
        (text.data[0] != '[' && html_letter_count(text) > 1))
        return PART_TEXT;
    bool has_link = false;
    for (size_t i = open; i < run->count; i++)
        has_link |= run->parts[i].is_link;
    size_t letters = 0;
    while (letters < start && letters <= LONGEST_SYMBOL &&
           isalpha((unsigned char)run->text.data[start - letters - 1]))
        letters++;
    const bool follows_words =
        letters > LONGEST_SYMBOL || (start > 0 && strchr(".,;:!?\"", run->text.data[start - 1]));
    const bool is_mark = has_link || text.data[0] == '[' || follows_words;
    return traits & IS_SUPERSCRIPT && is_mark ? PART_POINT : PART_OPAQUE;
}

/* What the run's last element is as one part, or PART_TEXT if it is to remain a pair. */
static PartKind kind_of_element(const Reader *reader, const OpenElement *closed)
{
    const HtmlRun *run = &reader->run;
    const unsigned traits = closed->element->traits;
    if (reader->words_end > closed->mark)
        return traits & (IS_SUPERSCRIPT | IS_SUBSCRIPT) ? kind_of_script(run, closed->mark, traits)
                                                        : PART_TEXT;
    bool is_seen = traits & IS_PICTURE;
    for (size_t i = closed->mark + 1; i < run->count; i++) {
        if (run->parts[i].kind == PART_TAG && !(closed->state & IS_CODE))
            return PART_TEXT; /* a lone tag acts beyond the element, so it must not move with it */
        is_seen |= run->parts[i].kind == PART_OPAQUE || run->parts[i].kind == PART_KEPT;
    }
    return is_seen && !(traits & IS_ANNOTATION) ? PART_OPAQUE : PART_POINT;
}

static bool read_end_tag(Reader *reader, HtmlToken tag, Error *err)
{
    HtmlRun *run = &reader->run;
    const unsigned traits = html_element(tag.name)->traits;
    OpenElement closed;
    const bool is_pair = html_close(&reader->nesting, tag.name, &closed);
    if (traits & (IS_BLOCK | IS_LINE_BREAK))
        return end_run(reader, tag.markup, err);
    if (!is_pair || closed.mark >= run->count ||
        run->parts[closed.mark].markup.data != closed.tag.markup.data)
        return add_part(reader, PART_TAG, tag.markup, err);

    const PartKind kind = kind_of_element(reader, &closed);
    if (kind != PART_TEXT) {
        const char *start = closed.tag.markup.data;
        run->count = closed.mark;
        if (reader->words_end > run->count)
            reader->words_end = run->count;
        return add_part(reader, kind,
                        (Span){start, (size_t)(tag.markup.data - start) + tag.markup.size}, err);
    }
    if (!add_part(reader, PART_TAG, tag.markup, err))
        return false;
    run->parts[closed.mark].partner = run->count - 1;
    run->parts[run->count - 1].partner = closed.mark;
    return true;
}

static bool read_token(Reader *reader, HtmlToken token, Error *err)
{
    switch (token.kind) {
    case HTML_TEXT:
        return read_text(reader, token.markup, err);
    case HTML_START_TAG:
        return read_start_tag(reader, token, err);
    case HTML_END_TAG:
        return read_end_tag(reader, token, err);
    case HTML_COMMENT:
        return add_part(reader, PART_POINT, token.markup, err);
    case HTML_OTHER:
        return add_part(reader, PART_KEPT, token.markup, err);
    default:
        return html_add_passages(&reader->run, reader->document, err);
    }
}

static bool read_tokens(Reader *reader, Error *err)
{
    HtmlToken token;
    do {
        reader->scanner.is_foreign = html_state(&reader->nesting) & IS_FOREIGN;
        token = html_next_token(&reader->scanner);
        if (!read_token(reader, token, err) || !buffer_check(&reader->run.text, err))
            return false;
    } while (token.kind != HTML_END_OF_FILE);
    return true;
}

static bool read_html(Document *document, Error *err)
{
    const Span source = document->source;
    bool *ascii_only = arena_alloc(&document->arena, 1, sizeof *ascii_only, err);
    if (!ascii_only)
        return false;
    document->state = ascii_only;
    Reader reader = {
        .document = document,
        .scanner = {.source = source, .at = utf8_bom_size(source.data, source.size)},
    };
    const bool ok = read_tokens(&reader, err);
    *ascii_only = reader.scanner.has_other_charset;
    mem_free(reader.nesting.open);
    mem_free(reader.run.parts);
    buffer_free(&reader.run.text);
    if (ok || reader.nesting.depth < HTML_MAX_DEPTH)
        return ok;
    return error_prefix(err, "line %zu", source_line_number(source, reader.scanner.at));
}

static void write_passage(const Passage *passage, const Replacement *replacement, Buffer *out)
{
    const bool *ascii_only = passage->context;
    for (size_t i = 0; i < replacement->count; i++) {
        const Inline *piece = &replacement->pieces[i];
        if (piece->kind == INLINE_TEXT)
            html_escape(piece->text, *ascii_only, out);
        else
            buffer_append(out, piece->markup.data, piece->markup.size);
    }
}

static bool write_html(const Document *document, const Replacement *replacements, Buffer *out,
                       Error *err)
{
    return document_splice(document, replacements, write_passage, out, err);
}

const Format format_html = {"html", ".html .htm .xhtml ", read_html, write_html, NULL};
