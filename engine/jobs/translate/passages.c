#include "engine/jobs/translate/passages.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/source_lines.h"
#include "engine/jobs/generate.h"
#include "engine/text/segment/sentences.h"

/* What the sentence splitter sees of an opaque piece: a word that may start a sentence. */
#define OPAQUE_WORD "Xxxx"

typedef struct {
    SourceText *text;
    Translator *translator;
    SeenSentences *seen;
    size_t passage;
    Span plain; /* the passage's text, without its marks */

    const Inline *piece; /* the next to take, in whole or part */
    const Inline *pieces_end;
    size_t piece_start; /* in `plain` */
    size_t done;
    size_t line;
    Error *err;
} Reading;

static Span plain_text_of(const Inline *piece)
{
    if (piece->kind == INLINE_OPAQUE)
        return span_of(OPAQUE_WORD);
    return piece->kind == INLINE_TEXT ? piece->text : span_of("");
}

/* A tab or a wide gap parts columns, as in a command's help, and is kept. */
static size_t column_end(Span text, size_t start, size_t end)
{
    const Span sentence = span_slice(text, 0, end);
    for (size_t at = word_end(sentence, start); at < end;) {
        const Span gap = span_slice(text, at, spaces_end(text, at));
        const bool is_wide = span_starts_with(gap, span_of("   ")) ||
                             (span_starts_with(gap, span_of("  ")) && text.data[start] == '-') ||
                             memchr(gap.data, '\t', gap.size);
        if (is_wide && !memchr(gap.data, '\n', gap.size))
            return at;
        at = word_end(sentence, at + gap.size);
    }
    return end;
}

static Atom atom_of(const Inline *piece, uint32_t id)
{
    static const AtomKind kinds[] = {
        [INLINE_OPEN] = ATOM_OPEN, [INLINE_CLOSE] = ATOM_CLOSE, [INLINE_POINT] = ATOM_POINT};
    if (piece->kind != INLINE_OPAQUE)
        return (Atom){span_of(""), id, .kind = kinds[piece->kind]};
    return (Atom){piece->text.size > 0 ? piece->text : span_of(""), id,
                  .kind = protected_kind(piece->markup)};
}

static bool add_text(Reading *reading, size_t end, Buffer *atoms)
{
    const Span text = span_slice(reading->plain, reading->done, end);
    reading->done = end;
    return text.size == 0 ||
           protect_text(&reading->translator->protector, text, atoms, reading->err);
}

/* Takes the text up to `end`, and the pieces in it. A pair that opens there is the next one's. */
static bool take_atoms(Reading *reading, size_t end, bool is_last, Buffer *atoms)
{
    const Inline *first = reading->piece;
    for (; reading->piece < reading->pieces_end; reading->piece++) {
        const Inline *piece = reading->piece;
        const size_t start = reading->piece_start, size = plain_text_of(piece).size;
        const bool is_beyond = piece->kind == INLINE_OPAQUE ? start >= end : start + size > end;
        if (is_beyond || (start == end && piece->kind == INLINE_OPEN && !is_last))
            break;
        reading->piece_start += size;
        if (piece->kind == INLINE_TEXT)
            continue;
        if (!add_text(reading, start, atoms))
            return false;
        wording_add(atoms, atom_of(piece, (uint32_t)(piece - first) + 1));
        reading->done += size;
    }
    return add_text(reading, size_max(end, reading->done), atoms);
}

/* Sentences that differ only in their markup have the same key. */
static void make_key(Wording wording, Buffer *key)
{
    for (size_t i = 0; i < wording.count; i++) {
        const Atom atom = wording.atoms[i];
        if (atom.id > 0 || atom_is_protected(atom))
            buffer_printf(key, "\xFF%u %u %zu ", atom.kind, atom.id, atom.text.size);
        buffer_append(key, atom.text.data, atom.text.size);
    }
}

static const Unit *add_unit(Reading *reading, Buffer *atoms, const Buffer *key)
{
    SeenSentences *seen = reading->seen;
    Arena *arena = &reading->translator->arena;
    const size_t number = seen->numbers.count;
    Wording wording;
    const char *kept = arena_copy(arena, key->data, key->size, reading->err);
    const bool ok =
        kept && generation_check_search_count(number + 1, reading->err) &&
        ARRAY_RESERVE(seen->units, seen->capacity, number + 1, reading->err) &&
        wording_finish(atoms, arena, &wording, reading->err) &&
        (seen->units[number] = translator_add(reading->translator, wording, reading->err)) &&
        string_map_put(&seen->numbers, kept, key->size, (int32_t)number, reading->err);
    return ok ? seen->units[number] : NULL;
}

static const Unit *take_unit(Reading *reading, size_t end, bool is_last)
{
    Buffer atoms = {0}, key = {0};
    const Unit *unit = NULL;
    const bool ok = take_atoms(reading, end, is_last, &atoms) && buffer_check(&atoms, reading->err);
    make_key(wording_in(&atoms), &key);
    if (ok && buffer_check(&key, reading->err)) {
        const int32_t number = string_map_get(&reading->seen->numbers, buffer_text(&key), key.size);
        unit = number >= 0 ? reading->seen->units[number] : add_unit(reading, &atoms, &key);
    }
    buffer_free(&atoms);
    buffer_free(&key);
    return unit;
}

/* Adds what lies before `end` as a sentence, and then the white space up to the next piece. */
static bool add_occurrence(Reading *reading, size_t end, bool is_last)
{
    SourceText *text = reading->text;
    const size_t start = reading->done;
    Occurrence occurrence = {
        .inlines = reading->piece, .passage = reading->passage, .line = reading->line};
    if (!(occurrence.unit = take_unit(reading, end, is_last)) ||
        !ARRAY_RESERVE(text->occurrences, text->capacity, text->count + 1, reading->err))
        return false;

    const size_t space_end = spaces_end(reading->plain, reading->done);
    while (reading->piece < reading->pieces_end && reading->piece->kind == INLINE_TEXT &&
           reading->piece_start + reading->piece->text.size <= space_end)
        reading->piece_start += reading->piece++->text.size;
    const bool meets_piece =
        reading->piece < reading->pieces_end && reading->piece->kind != INLINE_TEXT;
    occurrence.space =
        span_slice(reading->plain, reading->done, meets_piece ? reading->piece_start : space_end);
    reading->done += occurrence.space.size;
    reading->line += source_break_count(span_slice(reading->plain, start, reading->done));
    text->occurrences[text->count++] = occurrence;
    return true;
}

static bool read_sentences(Reading *reading)
{
    const Span plain = reading->plain;
    if (spaces_end(plain, 0) > 0 && !add_occurrence(reading, 0, false))
        return false;
    for (size_t start, end = 0; sentence_next(plain.data, plain.size, end, &start, &end);) {
        for (size_t at = start; at < end; at = spaces_end(plain, at)) {
            at = column_end(plain, at, end);
            if (!add_occurrence(reading, at, false))
                return false;
        }
    }
    const bool is_all = reading->piece == reading->pieces_end && reading->done == plain.size;
    return is_all || add_occurrence(reading, plain.size, true);
}

static bool read_passage(Reading reading)
{
    Document *document = &reading.text->document;
    const Passage *passage = &document->passages[reading.passage];
    reading.piece = passage->pieces;
    reading.pieces_end = passage->pieces + passage->count;
    for (const Inline *piece = reading.piece; piece < reading.pieces_end; piece++)
        reading.plain.size += plain_text_of(piece).size;
    char *plain = arena_alloc(&document->arena, reading.plain.size + 1, 1, reading.err);
    if (!(reading.plain.data = plain))
        return false;
    for (const Inline *piece = reading.piece; piece < reading.pieces_end; piece++) {
        const Span text = plain_text_of(piece);
        plain = text.size > 0 ? mempcpy(plain, text.data, text.size) : plain;
    }
    return read_sentences(&reading);
}

bool source_text_read(SourceText *text, Translator *translator, SeenSentences *seen, Error *err)
{
    Document *document = &text->document;
    if (!document->format->read(document, err))
        return false;
    for (size_t i = 0; i < document->count; i++) {
        if (!read_passage((Reading){text, translator, seen, i, .err = err}))
            return false;
    }
    return true;
}

void source_text_free(SourceText *text)
{
    document_free(&text->document);
    free(text->occurrences);
}

void seen_sentences_free(SeenSentences *seen)
{
    string_map_free(&seen->numbers);
    mem_free(seen->units);
}
