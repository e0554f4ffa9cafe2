#include "engine/documents/gettext/message.h"

#include <ctype.h>

#include "engine/base/sizes.h"
#include "engine/documents/gettext/accelerators.h"
#include "engine/documents/gettext/phrases.h"
#include "engine/documents/tagged_text.h"
#include "engine/text/letters.h"

enum {
    USUAL_WIDTH = 60 /* new text is wrapped no narrower */
};

/* A passage's context. */
typedef struct {
    Phrase phrase;
    Syntaxes syntaxes;
    bool is_markup;
    char mark; /* of its accelerator, or NUL */
    char key;
} Context;

/* Such as %<PRIu64>, which has no tag in it. */
static size_t macro_size(Span text)
{
    const size_t size = text.data[0] == '%' ? directive_size(text) : 0;
    return size > 2 && text.data[size - 1] == '>' ? size : 0;
}

static size_t markup_size(Span text, InlineKind *kind)
{
    *kind = tag_size(text) ? INLINE_POINT : INLINE_OPAQUE;
    return tag_size(text) + macro_size(text);
}

/* Without markup, <file> is a word for the user to replace. */
static size_t argument_size(Span text, InlineKind *kind)
{
    *kind = INLINE_OPAQUE;
    return tag_size(text) + macro_size(text);
}

static bool has_markup(Span text)
{
    for (size_t at = 0; at < text.size; at++) {
        const Span rest = span_from(text, at);
        const size_t size = tag_size(rest);
        if (entity_size(rest) || (size && (rest.data[1] == '/' || rest.data[size - 2] == '/' ||
                                           span_starts_with(rest, span_of("<br>")))))
            return true;
    }
    return false;
}

/* Two letters together, outside any directive. */
static bool has_words(const TaggedText *text)
{
    for (size_t i = 0; i < text->count; i++) {
        const Span piece = text->pieces[i].text;
        size_t letters = 0;
        for (size_t at = 0; text->pieces[i].kind == INLINE_TEXT && at < piece.size;) {
            const size_t skipped = directive_size(span_from(piece, at));
            const int32_t code = char_at(piece, at);
            letters = !char_is_letter(code) ? 0 : letters + (code < 0x80 ? 1 : 2);
            if (letters > 1)
                return true;
            at = skipped ? at + skipped : char_end(piece, at);
        }
    }
    return false;
}

static void take_accelerator(TaggedText *text, bool among_labels, Context *context)
{
    for (size_t i = 0; i < text->count && !context->mark; i++) {
        Span *piece = &text->pieces[i].text;
        const size_t at = accelerator_find(*piece, among_labels);
        if (text->pieces[i].kind != INLINE_TEXT || at == piece->size)
            continue;
        char *mark = (char *)piece->data + at; /* the arena's copy */
        context->mark = mark[0];
        context->key = mark[1];
        memmove(mark, mark + 1, --piece->size - at);
    }
}

bool message_read(Document *document, const PoField *field, Syntaxes syntaxes, bool among_labels,
                  Message *out, Error *err)
{
    const Span source = field->text;
    *out = (Message){.text = source, .first = document->count};
    const bool is_markup = has_markup(source);
    const TagSyntax syntax = {is_markup ? markup_size : argument_size, is_markup};
    const size_t offset = (size_t)(field->source.data - document->source.data);
    const bool may_be_label =
        !memchr(source.data, '\n', source.size) && !(is_markup && strstr(source.data, "&amp;"));
    Phrase phrase;
    for (size_t at = 0; phrase_next(source, is_markup, &at, &phrase);) {
        if (phrase_is_synopsis(phrase.text)) {
            out->has_synopsis = true;
            continue;
        }
        TaggedText text;
        if (!tagged_text_read(phrase.text, &syntax, &document->arena, &text, err))
            return false;
        Context context = {.phrase = phrase, .syntaxes = syntaxes, .is_markup = is_markup};
        context.phrase.text = text.core;
        if (may_be_label)
            take_accelerator(&text, among_labels, &context);
        if (!has_words(&text))
            continue;
        const Passage passage = {text.pieces, text.count, offset, offset,
                                 arena_copy(&document->arena, &context, sizeof context, err)};
        if (!passage.context || !document_add(document, passage, err))
            return false;
        out->count++;
    }
    return true;
}

typedef struct {
    const Context *context;
    const char *marked; /* the letter that takes the accelerator */
    size_t column;
    bool owes_space;
    Buffer out;
} Writer;

/* Writes the space, or a line break, that is owed before a word. */
static void start_word(Writer *writer, size_t width)
{
    const Phrase *phrase = &writer->context->phrase;
    if (writer->owes_space && writer->out.size > 0) {
        const bool wraps = phrase->wrap.size > 0 &&
                           writer->column + 1 + width > size_max(phrase->width, USUAL_WIDTH);
        const Span space = wraps ? phrase->wrap : span_of(" ");
        for (size_t at = 0; at < space.size; at++) {
            writer->column = space.data[at] == '\n'   ? 0
                             : space.data[at] == '\t' ? round_up(writer->column + 1, 8)
                                                      : writer->column + 1;
        }
        buffer_append(&writer->out, space.data, space.size);
    }
    writer->owes_space = false;
    writer->column += width;
}

static void write_word(Writer *writer, Span word)
{
    const char mark = writer->context->mark;
    start_word(writer, text_width(word));
    for (const char *at = word.data; at < word.data + word.size; at++) {
        const char *entity = writer->context->is_markup ? entity_for(*at) : NULL;
        if (at == writer->marked || (*at == mark && !entity))
            buffer_append(&writer->out, &mark, 1);
        buffer_append(&writer->out, entity ? entity : at, entity ? strlen(entity) : 1);
    }
}

/* The source's layout is kept, so new text brings no line breaks or tabs of its own. */
static void write_text(Writer *writer, Span text)
{
    for (size_t at = 0, end; at < text.size; at = end + 1) {
        for (end = at; end < text.size && (unsigned char)text.data[end] > ' ';)
            end++;
        if (end > at)
            write_word(writer, span_slice(text, at, end));
        writer->owes_space |= end < text.size;
    }
}

static void write_pieces(Writer *writer, const Replacement *replacement)
{
    const Context *context = writer->context;
    for (size_t i = 0; i < replacement->count; i++) {
        const Inline *piece = &replacement->pieces[i];
        if (piece->kind != INLINE_TEXT) {
            start_word(writer, piece->text.size);
            buffer_append(&writer->out, piece->markup.data, piece->markup.size);
            continue;
        }
        const size_t place = accelerator_place(piece->text, context->key);
        if (context->mark && !writer->marked && place < piece->text.size)
            writer->marked = piece->text.data + place;
        write_text(writer, piece->text);
    }
    /* As is the custom for scripts that a keyboard lacks. */
    if (context->mark && !writer->marked && writer->out.size > 0)
        buffer_printf(&writer->out, "(%c%c)", context->mark, toupper((unsigned char)context->key));
}

/* Sets *out, to be freed. False if the new text is blank, or would fail the format's check. */
static bool write_phrase(const Context *context, const Replacement *replacement, Buffer *out)
{
    Writer writer = {context, .column = context->phrase.column};
    write_pieces(&writer, replacement);
    *out = writer.out;
    return out->size > 0 && directives_mend(context->syntaxes, context->phrase.text, out);
}

bool message_check(const Passage *passage, const Replacement *replacement, bool *refuses,
                   Error *err)
{
    Buffer text;
    *refuses = !write_phrase(passage->context, replacement, &text);
    const bool ok = buffer_check(&text, err);
    buffer_free(&text);
    return ok;
}

size_t message_write(const Document *document, const Message *message,
                     const Replacement *replacements, Buffer *out, bool *is_partial)
{
    const char *done = message->text.data;
    size_t written = message->has_synopsis && message->count == 0;
    for (size_t i = message->first; i < message->first + message->count; i++) {
        const Context *context = document->passages[i].context;
        const Span old = context->phrase.text;
        Buffer text = {0};
        if (replacements[i].pieces && write_phrase(context, &replacements[i], &text)) {
            buffer_append(out, done, (size_t)(old.data - done));
            buffer_append(out, buffer_text(&text), text.size);
            done = old.data + old.size;
            written++;
        } else if (replacements[i].pieces) {
            *is_partial = true;
        }
        *is_partial |= replacements[i].is_partial;
        out->failed |= text.failed;
        buffer_free(&text);
    }
    buffer_append(out, done, (size_t)(message->text.data + message->text.size - done));
    return written;
}
