/* From the sentences' translations to each passage's replacement, and the warnings. */
#include "engine/jobs/translate/passages.h"

#include "engine/documents/source_lines.h"

typedef struct {
    SourceText *source;
    const Terms *terms;
    bool has_spaces; /* the target language, between its sentences */
    Buffer pieces;
    Buffer text; /* since the last piece */
    bool is_changed;
    bool is_partial;

    Buffer warnings;
    size_t lines_counted_to; /* in the source */
    size_t line;
    Error *err;
} Writing;

/* Copies a buffer's bytes to the document's arena, and empties it. */
static void *keep(Writing *writing, Buffer *buffer)
{
    Arena *arena = &writing->source->document.arena;
    void *kept = buffer_check(buffer, writing->err)
                     ? arena_copy(arena, buffer->data, buffer->size, writing->err)
                     : NULL;
    buffer_resize(buffer, 0);
    return kept;
}

static bool end_text(Writing *writing)
{
    Inline piece = {.kind = INLINE_TEXT, .text.size = writing->text.size};
    if (!(piece.text.data = keep(writing, &writing->text)))
        return false;
    buffer_append(&writing->pieces, &piece, piece.text.size > 0 ? sizeof piece : 0);
    return true;
}

/* Frees the text. `line` counts from the passage's first. */
static bool warn(Writing *writing, const Passage *passage, size_t line, Buffer *text,
                 const char *reason)
{
    const Span source = writing->source->document.source;
    writing->line +=
        source_break_count(span_slice(source, writing->lines_counted_to, passage->start));
    writing->lines_counted_to = passage->start;
    const TranslationWarning warning = {.offset = passage->start,
                                        .line = 1 + writing->line + line,
                                        .text = keep(writing, text),
                                        .reason = reason};
    buffer_free(text);
    buffer_append(&writing->warnings, &warning, sizeof warning);
    writing->is_partial = true;
    return warning.text != NULL;
}

static bool add_warning(Writing *writing, const Occurrence *occurrence, Wording piece)
{
    Buffer text = {0};
    for (size_t i = 0; i < piece.count; i++) {
        const Atom atom = piece.atoms[i];
        if (atom.kind != ATOM_SPACE)
            buffer_append(&text, atom.text.data, atom.text.size);
        else if (text.size > 0 && i + 1 < piece.count)
            buffer_append_text(&text, " ");
    }
    return warn(writing, &writing->source->document.passages[occurrence->passage], occurrence->line,
                &text, fault_reason(piece.atoms[0].fault));
}

static bool add_warnings(Writing *writing, const Occurrence *occurrence)
{
    const Wording result = occurrence->unit->result;
    for (size_t first = 0, end = 0; first < result.count; first = end) {
        while (end < result.count && result.atoms[end].fault == result.atoms[first].fault)
            end++;
        if (result.atoms[first].fault &&
            !add_warning(writing, occurrence, wording_slice(result, first, end)))
            return false;
    }
    return true;
}

static bool add_atom(Writing *writing, const Occurrence *occurrence, Atom atom)
{
    if (atom.id > 0 && atom.kind != ATOM_TERM) {
        const bool ok = end_text(writing);
        buffer_append(&writing->pieces, &occurrence->inlines[atom.id - 1], sizeof(Inline));
        return ok;
    }
    const bool is_term = atom.kind == ATOM_TERM && !atom.fault;
    Span text = is_term ? writing->terms->targets[atom.id] : atom.text;
    if (atom.kind == ATOM_SPACE && text.size == 0 && writing->has_spaces)
        text = span_of(" ");
    buffer_append(&writing->text, text.data, text.size);
    writing->is_changed |= is_term;
    return true;
}

/* Whether the source's script puts no space after this sentence, where the target's would. */
static bool lacks_space(const Writing *writing, const Occurrence *occurrence)
{
    const Wording source = occurrence->unit->original;
    const bool is_followed =
        occurrence + 1 < writing->source->occurrences + writing->source->count &&
        occurrence[1].passage == occurrence->passage;
    return writing->has_spaces && is_followed && occurrence->space.size == 0 && source.count > 0 &&
           atom_is_one_of(source.atoms[source.count - 1], "。！？」』”") &&
           wording_has_words(occurrence[1].unit->original);
}

static bool add_occurrence(Writing *writing, const Occurrence *occurrence)
{
    const Wording result = occurrence->unit->result;
    bool is_translated = false;
    for (size_t i = 0; i < result.count; i++) {
        is_translated |= result.atoms[i].kind == ATOM_WORD && !result.atoms[i].fault;
        if (!add_atom(writing, occurrence, result.atoms[i]))
            return false;
    }
    writing->is_changed |= is_translated;
    buffer_append(&writing->text, occurrence->space.data, occurrence->space.size);
    if (is_translated && lacks_space(writing, occurrence))
        buffer_append_text(&writing->text, " ");
    return add_warnings(writing, occurrence);
}

static bool warn_if_refused(Writing *writing, const Passage *passage, const Replacement *given)
{
    const Format *format = writing->source->document.format;
    bool refuses = false;
    if (given->pieces && format->check && !format->check(passage, given, &refuses, writing->err))
        return false;
    if (!refuses)
        return true;
    Buffer text = {0};
    for (size_t i = 0; i < passage->count; i++) {
        if (passage->pieces[i].text.size > 0)
            buffer_append(&text, passage->pieces[i].text.data, passage->pieces[i].text.size);
    }
    return warn(writing, passage, 0, &text, "its translation would fail the format's check");
}

static bool end_passage(Writing *writing, const Passage *passage, Replacement *out)
{
    if (!end_text(writing))
        return false;
    const size_t count = writing->pieces.size / sizeof(Inline);
    const Inline *pieces = keep(writing, &writing->pieces);
    *out = (Replacement){writing->is_changed ? pieces : NULL, count, writing->is_partial};
    const bool ok = pieces && warn_if_refused(writing, passage, out);
    writing->is_changed = writing->is_partial = false;
    return ok;
}

static bool write_document(Writing *writing, TranslationResult *out)
{
    const SourceText *source = writing->source;
    Document *document = &writing->source->document;
    Replacement *replacements =
        arena_alloc(&document->arena, document->count, sizeof *replacements, writing->err);
    for (size_t i = 0; replacements && i < source->count; i++) {
        const Occurrence *occurrence = &source->occurrences[i];
        const bool is_last = i + 1 == source->count || occurrence[1].passage != occurrence->passage;
        if (!add_occurrence(writing, occurrence) ||
            (is_last && !end_passage(writing, &document->passages[occurrence->passage],
                                     &replacements[occurrence->passage])))
            return false;
    }
    if (!replacements ||
        !document->format->write(document, replacements, &writing->text, writing->err))
        return false;
    out->text.size = writing->text.size;
    out->warning_count = writing->warnings.size / sizeof *out->warnings;
    return (out->text.data = keep(writing, &writing->text)) &&
           (out->warnings = keep(writing, &writing->warnings));
}

bool source_text_write(SourceText *text, const Terms *terms, TranslationResult *out, Error *err)
{
    const char *language = text->document.language ? text->document.language : "";
    Writing writing = {.source = text,
                       .terms = terms,
                       .has_spaces = strncmp(language, "zh", 2) != 0 && strcmp(language, "ja") != 0,
                       .err = err};
    const bool ok = write_document(&writing, out);
    buffer_free(&writing.pieces);
    buffer_free(&writing.text);
    buffer_free(&writing.warnings);
    return ok;
}
