#include "engine/documents/tagged_text.h"

#include <ctype.h>
#include <strings.h>
#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/text/letters.h"

enum {
    LONGEST_TAG = 512, /* which keeps time linear */
    LONGEST_ENTITY = 32,
};

static const struct {
    const char *entity;
    int32_t code;
} entities[] = {
    {"&amp;", '&'},   {"&lt;", '<'},    {"&gt;", '>'},     {"&quot;", '"'},
    {"&apos;", '\''}, {"&nbsp;", 0xA0}, {"&lrm;", 0x200E}, {"&rlm;", 0x200F},
};

size_t text_width(Span text)
{
    size_t width = 0;
    for (size_t at = 0; at < text.size; at = char_end(text, at))
        width += (size_t)utf8proc_charwidth(char_at(text, at));
    return width;
}

Span tag_name(Span tag)
{
    const size_t start = size_min(tag.size, tag.size > 1 && tag.data[1] == '/' ? 2 : 1);
    size_t end = start;
    while (end < tag.size && isalnum((unsigned char)tag.data[end]))
        end++;
    return span_slice(tag, start, end);
}

size_t tag_size(Span text)
{
    if (!span_starts_with(text, span_of("<")))
        return 0;
    const Span name = tag_name(text);
    if (name.size == 0 || isdigit((unsigned char)name.data[0]))
        return 0;
    for (size_t at = 1; at < size_min(text.size, LONGEST_TAG) && text.data[at] != '<'; at++) {
        if (text.data[at] == '>')
            return at + 1;
    }
    return 0;
}

size_t entity_size(Span text)
{
    if (text.size < 4 || text.data[0] != '&')
        return 0;
    const size_t last = size_min(text.size - 1, LONGEST_ENTITY);
    size_t at = text.data[1] == '#' ? 2 : 1;
    while (at < last && isalnum((unsigned char)text.data[at]))
        at++;
    return at > 2 && text.data[at] == ';' ? at + 1 : 0;
}

const char *entity_for(char character)
{
    return character == '&'   ? "&amp;"
           : character == '<' ? "&lt;"
           : character == '>' ? "&gt;"
                              : NULL;
}

/* 0 for one that is not known. */
static int32_t entity_code(Span entity)
{
    for (size_t i = 0; i < COUNT_OF(entities); i++) {
        if (span_equals(entity, span_of(entities[i].entity)))
            return entities[i].code;
    }
    if (entity.data[1] != '#')
        return 0;
    const bool is_hex = tolower((unsigned char)entity.data[2]) == 'x';
    const long code = strtol(entity.data + 2 + is_hex, NULL, is_hex ? 16 : 10);
    return code >= ' ' && code <= 0x10FFFF && utf8proc_codepoint_valid((int32_t)code)
               ? (int32_t)code
               : 0;
}

/* Until they are decoded, pieces of text have their source as their markup. */
static Inline first_piece(Span text, const TagSyntax *syntax)
{
    size_t at = 0;
    for (; at < text.size; at = char_end(text, at)) {
        const Span rest = span_from(text, at);
        InlineKind kind = INLINE_OPAQUE;
        size_t size = syntax->has_entities ? entity_size(rest) : 0;
        if (size == 0 || entity_code(span_slice(rest, 0, size)))
            size = syntax->markup_size(rest, &kind);
        if (size > 0 && at > 0)
            break;
        if (size > 0)
            return (Inline){kind, {text.data, kind == INLINE_OPAQUE ? size : 0}, {text.data, size}};
    }
    return (Inline){.kind = INLINE_TEXT, .markup = span_slice(text, 0, at)};
}

static bool is_blank(const Inline *piece)
{
    return piece->kind == INLINE_TEXT && span_trim(piece->markup).size == 0;
}

static bool closes(Span tag, Span opening)
{
    const Span name = tag_name(tag), other = tag_name(opening);
    return name.size == other.size && strncasecmp(name.data, other.data, name.size) == 0;
}

static void pair_tags(Inline *pieces, size_t count)
{
    size_t open[DEEPEST_TAGS], depth = 0;
    for (size_t i = 0; i < count; i++) {
        const Span tag = pieces[i].markup;
        if (pieces[i].kind != INLINE_POINT || !tag_size(tag))
            continue;
        if (tag.data[1] != '/') {
            if (depth < DEEPEST_TAGS)
                open[depth++] = i;
            continue;
        }
        size_t level = depth;
        while (level > 0 && !closes(tag, pieces[open[level - 1]].markup))
            level--;
        if (level == 0)
            continue;
        depth = level - 1;
        pieces[open[depth]].kind = INLINE_OPEN;
        pieces[i].kind = INLINE_CLOSE;
    }
}

/* Whether the first and last pieces are a pair. */
static bool is_enclosed(const Inline *pieces, size_t count)
{
    size_t depth = 0, i = 0;
    do {
        depth += (size_t)((pieces[i].kind == INLINE_OPEN) - (pieces[i].kind == INLINE_CLOSE));
    } while (++i < count && depth > 0);
    return i == count && count > 1;
}

/* Makes one pair of each two alike that have only a line break between them. */
static size_t join_pairs(Inline *pieces, size_t count)
{
    Span open[DEEPEST_TAGS] = {0};
    size_t depth = 0, kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (pieces[i].kind == INLINE_OPEN) {
            open[depth++] = pieces[i].markup;
        } else if (pieces[i].kind == INLINE_CLOSE && depth > 0) {
            if (i + 2 < count && is_blank(&pieces[i + 1]) && pieces[i + 2].kind == INLINE_OPEN &&
                memchr(pieces[i + 1].markup.data, '\n', pieces[i + 1].markup.size) &&
                span_equals(pieces[i + 2].markup, open[depth - 1])) {
                pieces[kept++] = pieces[i + 1];
                i += 2;
                continue;
            }
            depth--;
        }
        pieces[kept++] = pieces[i];
    }
    return kept;
}

/* Drops what lies around all of the words. */
static void peel(TaggedText *text)
{
    while (text->count > 0) {
        Inline *first = text->pieces, *last = first + text->count - 1;
        if (first->kind == INLINE_POINT || is_blank(first)) {
            text->pieces++;
            text->count--;
        } else if (last->kind == INLINE_POINT || is_blank(last)) {
            text->count--;
        } else if (is_enclosed(first, text->count)) {
            text->pieces++;
            text->count -= 2;
        } else {
            first->markup = span_from(first->markup, spaces_end(first->markup, 0));
            last->markup.size = spaces_start(last->markup, 0, last->markup.size);
            const char *start = first->markup.data;
            text->core = (Span){start, (size_t)(last->markup.data - start) + last->markup.size};
            return;
        }
    }
}

/* Appends to the `size` bytes of `text`, and gives its new size. */
static size_t decode(Span source, bool has_entities, char *text, size_t size, bool *has_letters)
{
    for (size_t at = 0; at < source.size;) {
        const size_t entity = has_entities ? entity_size(span_from(source, at)) : 0;
        const size_t end = entity ? at + entity : char_end(source, at);
        int32_t code = entity ? entity_code(span_slice(source, at, end)) : char_at(source, at);
        if (code < ' ')
            code = ' ';
        if (code != ' ' || size == 0 || text[size - 1] != ' ')
            size += (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)text + size);
        *has_letters |= char_is_letter(code);
        at = end;
    }
    return size;
}

/* Text that follows text is joined to it. Decoding makes nothing longer. */
static bool decode_pieces(TaggedText *text, bool has_entities, Arena *arena, Error *err)
{
    char *room = arena_alloc(arena, text->core.size + 1, 1, err);
    Inline *pieces = room ? arena_alloc(arena, text->count, sizeof *pieces, err) : NULL;
    if (!pieces)
        return false;
    size_t count = 0;
    bool has_letters = false;
    for (size_t i = 0; i < text->count;) {
        if (text->pieces[i].kind != INLINE_TEXT) {
            pieces[count++] = text->pieces[i++];
            continue;
        }
        size_t size = 0;
        for (; i < text->count && text->pieces[i].kind == INLINE_TEXT; i++)
            size = decode(text->pieces[i].markup, has_entities, room, size, &has_letters);
        pieces[count++] = (Inline){.kind = INLINE_TEXT, .text = {room, size}};
        room += size;
    }
    text->pieces = pieces;
    text->count = has_letters ? count : 0;
    return true;
}

bool tagged_text_read(Span source, const TagSyntax *syntax, Arena *arena, TaggedText *out,
                      Error *err)
{
    Inline *pieces = NULL;
    size_t count = 0, capacity = 0;
    for (size_t at = 0; at < source.size; at += pieces[count++].markup.size) {
        if (!ARRAY_RESERVE(pieces, capacity, count + 1, err)) {
            mem_free(pieces);
            return false;
        }
        pieces[count] = first_piece(span_from(source, at), syntax);
    }
    pair_tags(pieces, count);
    *out = (TaggedText){pieces, join_pairs(pieces, count), {source.data, 0}};
    peel(out);
    const bool ok = out->count == 0 || decode_pieces(out, syntax->has_entities, arena, err);
    mem_free(pieces);
    return ok;
}
