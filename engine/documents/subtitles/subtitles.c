/* SubRip and WebVTT. A passage is what one speaker says, up to a cue that ends a sentence. */
#include <ctype.h>
#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/formats.h"
#include "engine/documents/source_lines.h"
#include "engine/documents/subtitles/cues.h"
#include "engine/documents/subtitles/layout.h"
#include "engine/documents/tagged_text.h"
#include "engine/text/ascii.h"
#include "engine/text/segment/abbreviations.h"
#include "engine/text/segment/sentences.h"

enum {
    LONGEST_PAUSE_SECONDS = 2,
    LONGEST_CLAUSE = 100, /* in bytes: captions with no punctuation are cut at the next cue */
    LONGEST_ASIDE = 160,  /* a sound, a speaker's name or a tag in braces */
};

typedef struct {
    Document *document;
    TagSyntax syntax;
    CueRun run; /* of the passage in hand */
    CuePart parts[MAX_CUE_PARTS];
    Inline *pieces;
    size_t count;
    size_t capacity;
    Buffer words; /* of its last part */
    size_t clause_size;
    Span voice; /* the last such tag */
} Reader;

/* The size of the text up to and with a closing character that is near, or 0. */
static size_t size_through(Span text, char closer)
{
    const char *found = memchr(text.data, closer, size_min(text.size, LONGEST_ASIDE));
    return found ? (size_t)(found - text.data) + 1 : 0;
}

/* Tags, karaoke times, and overrides such as {\an8} and {y:i}. None has a line break or an arrow.
 */
static size_t markup_size(Span text, InlineKind *kind)
{
    size_t size = tag_size(text);
    *kind = INLINE_POINT;
    if (text.size > 3 && text.data[0] == '{' && (text.data[1] == '\\' || text.data[2] == ':'))
        size = size_through(text, '}');
    if (size == 0 && text.data[0] == '<') {
        const size_t time = size_through(text, '>');
        size =
            time > 10 && span_is_made_of(span_slice(text, 1, time - 1), "0123456789:.") ? time : 0;
    }
    const Span tag = span_slice(text, 0, size);
    return source_line_end(tag, 0) == size && span_find(tag, 0, span_of("-->")) == size ? size : 0;
}

static bool end_passage(Reader *reader, Error *err)
{
    if (reader->run.count == 0)
        return true;
    Document *document = reader->document;
    CueRun run = reader->run;
    const Span first = reader->parts[0].source, last = reader->parts[run.count - 1].source;
    run.parts = arena_copy(&document->arena, reader->parts, run.count * sizeof(CuePart), err);
    const Passage passage = {
        .pieces = reader->pieces,
        .count = reader->count,
        .start = (size_t)(first.data - document->source.data),
        .end = (size_t)(last.data - document->source.data) + last.size,
        .context = arena_copy(&document->arena, &run, sizeof run, err),
    };
    reader->run.count = reader->count = reader->clause_size = 0;
    return run.parts && passage.context && document_add(document, passage, err);
}

/* Such as "The", where captions mark a new sentence by its capital alone. */
static bool opens_sentence(Span text)
{
    const Span word = span_slice(text, 0, word_end(text, 0));
    return word.size > 1 && isupper((unsigned char)word.data[0]) &&
           islower((unsigned char)word.data[1]) && word_is(WORD_OPENS_SENTENCES, word);
}

/* Whether a sentence goes on over the space at `joint`. */
static bool runs_on(Span text, size_t joint)
{
    size_t start, end = 0;
    while (end < joint && sentence_next(text.data, text.size, end, &start, &end))
        continue;
    return end > joint && !(isalpha((unsigned char)text.data[joint - 1]) &&
                            opens_sentence(span_from(text, joint + 1)));
}

/* Ends the passage in hand, unless the text goes on with it. */
static bool follow_sentence(Reader *reader, const TaggedText *text, Error *err)
{
    Buffer *words = &reader->words;
    const size_t joint = words->size;
    buffer_append_text(words, " ");
    for (size_t i = 0; i < text->count; i++) {
        if (text->pieces[i].text.size > 0)
            buffer_append(words, text->pieces[i].text.data, text->pieces[i].text.size);
    }
    if (!buffer_check(words, err))
        return false;
    const bool goes_on = reader->run.count > 0 && reader->run.count < MAX_CUE_PARTS &&
                         reader->clause_size < LONGEST_CLAUSE &&
                         runs_on((Span){words->data, words->size}, joint);
    if (!goes_on && !end_passage(reader, err))
        return false;
    memmove(words->data, words->data + joint + 1, words->size - joint - 1);
    buffer_resize(words, words->size - joint - 1);
    const Span added = {words->data, words->size};
    for (size_t at = 0; at < added.size; at = char_end(added, at)) {
        const int32_t code = char_at(added, at);
        const bool is_mark = code != '\'' && utf8proc_category(code) == UTF8PROC_CATEGORY_PO;
        reader->clause_size = is_mark ? 0 : reader->clause_size + char_end(added, at) - at;
    }
    return true;
}

static size_t count_lines(Span text)
{
    size_t count = 0;
    for (size_t at = 0; at < text.size; at = spaces_end(text, source_line_end(text, at)))
        count++;
    return count;
}

/* A space at the end of the last piece, then the point that ends a cue. */
static bool add_cue_end(Reader *reader, Span next, Error *err)
{
    const Span before = reader->parts[reader->run.count - 1].source;
    const char *gap = before.data + before.size;
    Inline *last = &reader->pieces[reader->count - 1];
    if (last->kind != INLINE_TEXT) {
        last = &reader->pieces[reader->count++];
        *last = (Inline){.kind = INLINE_TEXT, .text = span_of("")};
    }
    char *spaced = arena_copy(&reader->document->arena, last->text.data, last->text.size, err);
    if (!spaced)
        return false;
    spaced[last->text.size] = ' ';
    last->text = (Span){spaced, last->text.size + 1};
    reader->pieces[reader->count++] =
        (Inline){.kind = INLINE_POINT, .markup = {gap, (size_t)(next.data - gap)}};
    return true;
}

/* Whether the text has these dots at that end, next to a word. */
static bool has_dots(Span text, Span dots, bool at_end)
{
    if (text.size <= dots.size)
        return false;
    const size_t start = at_end ? text.size - dots.size : 0;
    const int32_t neighbour = char_at(text, at_end ? char_start(text, start) : dots.size);
    return span_starts_with(span_from(text, start), dots) && !char_is_space(neighbour) &&
           neighbour != '.';
}

/* Dots on both sides of a cue's end only show that the sentence goes on, so they stay there. */
static void leave_joining_dots(Reader *reader, TaggedText *next)
{
    static const char *const kinds[] = {"...", "…"};
    Span *before = &reader->parts[reader->run.count - 1].source;
    Span *last = &reader->pieces[reader->count - 1].text, *first = &next->pieces[0].text;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const Span dots = span_of(kinds[i]);
        if (has_dots(*before, dots, true) && has_dots(*last, dots, true) &&
            has_dots(next->core, dots, false) && has_dots(*first, dots, false)) {
            before->size -= dots.size;
            last->size -= dots.size;
            next->core = span_from(next->core, dots.size);
            *first = span_from(*first, dots.size);
        }
    }
}

static bool add_part(Reader *reader, Span source, bool is_only_line, Error *err)
{
    TaggedText text;
    if (!tagged_text_read(source, &reader->syntax, &reader->document->arena, &text, err))
        return false;
    if (text.count == 0)
        return text.core.size == 0 || end_passage(reader, err);
    if (!follow_sentence(reader, &text, err) ||
        !ARRAY_RESERVE(reader->pieces, reader->capacity, reader->count + text.count + 2, err))
        return false;
    if (reader->run.count > 0) {
        leave_joining_dots(reader, &text);
        if (!add_cue_end(reader, text.core, err))
            return false;
    }
    memcpy(reader->pieces + reader->count, text.pieces, text.count * sizeof(Inline));
    reader->count += text.count;
    const size_t width = text_width((Span){reader->words.data, reader->words.size});
    reader->parts[reader->run.count++] =
        (CuePart){text.core, count_lines(text.core), is_only_line && width <= USUAL_LINE_WIDTH};
    return true;
}

/* A dash, ">>" or a name such as "MAN 2:", at the start of a line. */
static size_t speaker_size(Span text)
{
    size_t at = 0;
    while (at < text.size && utf8proc_category(char_at(text, at)) == UTF8PROC_CATEGORY_PD)
        at = char_end(text, at);
    if (at > 0)
        return at == 1 && text.size > 1 && isdigit((unsigned char)text.data[1]) ? 0 : at;
    if (span_starts_with(text, span_of(">>")))
        return 2;
    if (span_starts_with(text, span_of("&gt;&gt;")))
        return 8;
    const size_t size = size_through(text, ':');
    const bool is_name =
        size > 2 && size < 24 && isupper((unsigned char)text.data[0]) &&
        span_is_made_of(span_slice(text, 0, size - 1), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 .'#");
    return is_name && (size == text.size || spaces_end(text, size) > size) ? size : 0;
}

/* A sound in brackets. In the middle of a line, or in a sentence's parentheses, it is just words.
 */
static size_t sound_size(Span text, bool starts_line, bool starts_part)
{
    if (text.data[0] == '(')
        return starts_part ? size_through(text, ')') : 0;
    const size_t size = text.data[0] == '[' ? size_through(text, ']') : 0;
    const bool ends_line = size == text.size || text.data[size] == '\n' || text.data[size] == '\r';
    return starts_line || ends_line ? size : 0;
}

static bool is_music_note(int32_t code)
{
    return (code >= 0x2669 && code <= 0x266C) || code == 0x1F3B5 || code == 0x1F3B6;
}

/* Divides a cue at speakers, sounds and music notes, which stay where they are. */
static bool read_cue(Reader *reader, Span text, Error *err)
{
    const bool is_one_line = count_lines(text) == 1;
    size_t start = 0;
    bool starts_line = true, starts_part = true;
    for (size_t at = 0; at < text.size;) {
        const Span rest = span_from(text, at);
        const int32_t code = char_at(rest, 0);
        const Span tag = {rest.data, markup_size(rest, &(InlineKind){0})};
        const size_t sound = sound_size(rest, starts_line, starts_part);
        size_t divider = sound;
        if (tag.size > 0 && tag.data[1] == 'v' && tag_name(tag).size == 1) {
            divider = span_equals(tag, reader->voice) ? 0 : tag.size;
            reader->voice = tag;
        } else if (is_music_note(code)) {
            divider = char_end(rest, 0);
        } else if (starts_line && !sound) {
            divider = speaker_size(rest);
        }

        if (divider > 0) {
            if (!add_part(reader, span_slice(text, start, at), false, err) ||
                !end_passage(reader, err) ||
                (sound && !add_part(reader, span_slice(rest, 1, sound - 1), false, err)) ||
                !end_passage(reader, err))
                return false;
            start = at += divider;
            starts_part = true;
        } else if (tag.size > 0) {
            at += tag.size;
        } else {
            starts_line = code == '\n' || code == '\r' || (starts_line && char_is_space(code));
            starts_part &= char_is_space(code);
            at = char_end(text, at);
        }
    }
    return add_part(reader, span_from(text, start), is_one_line, err);
}

static bool read_subtitles(Document *document, Error *err)
{
    const bool is_vtt = document->format == &format_vtt;
    Reader reader = {
        .document = document,
        .voice = span_of(""),
        .syntax = {markup_size, .has_entities = true},
        .run = {.line_break = source_line_break(document->source), .is_vtt = is_vtt},
    };
    CueReader cues;
    Cue cue = {0};
    bool ok = cues_open(&cues, document->source, is_vtt, err);
    while (ok && cues_remain(&cues)) {
        const Cue last = cue;
        ok = cues_next(&cues, &cue, err);
        const bool follows = cue.start_seconds > last.start_seconds &&
                             cue.start_seconds - last.end_seconds <= LONGEST_PAUSE_SECONDS;
        ok = ok && (follows || end_passage(&reader, err)) && read_cue(&reader, cue.text, err);
    }
    ok = ok && end_passage(&reader, err);
    mem_free(reader.pieces);
    buffer_free(&reader.words);
    return ok;
}

static bool write_subtitles(const Document *document, const Replacement *replacements, Buffer *out,
                            Error *err)
{
    return document_splice(document, replacements, cue_run_write, out, err);
}

const Format format_srt = {"srt", ".srt ", read_subtitles, write_subtitles, NULL};
const Format format_vtt = {"vtt", ".vtt ", read_subtitles, write_subtitles, NULL};
