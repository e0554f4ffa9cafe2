#include "engine/documents/gettext/entries.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/documents/source_lines.h"

static const char escaped[] = "\n\t\r\a\b\f\v\\\"", escapes[] = "ntrabfv\\\"";

typedef struct {
    Span source;
    size_t at; /* never at white space */
    Arena *arena;
    Buffer text;
} Parser;

static bool refuse(const Parser *parser, const char *problem, Error *err)
{
    return error_set(err, ERR_INVALID, "line %zu: %s",
                     source_line_number(parser->source, parser->at), problem);
}

static bool sees(const Parser *parser, const char *text)
{
    return span_starts_with(span_from(parser->source, parser->at), span_of(text));
}

static void read_flags(Span flags, PoEntry *entry)
{
    for (size_t at = 0, end; at < flags.size; at = end + 1) {
        for (end = at; end < flags.size && !strchr(", \t", flags.data[end]);)
            end++;
        const Span flag = span_slice(flags, at, end);
        entry->is_fuzzy |= span_equals(flag, span_of("fuzzy"));
        entry->syntaxes |= syntaxes_of_flag(flag);
    }
}

static void read_comments(Parser *parser, PoEntry *entry)
{
    while (sees(parser, "#")) {
        const size_t end = source_line_end(parser->source, parser->at);
        const Span line = span_slice(parser->source, parser->at, end);
        if (sees(parser, "#~")) {
            *entry = (PoEntry){0};
        } else if (sees(parser, "#,")) {
            read_flags(span_from(line, 2), entry);
            entry->flags_at = line.data + 2;
            entry->has_flags = true;
        } else if (sees(parser, "#|") && !entry->flags_at) {
            entry->flags_at = line.data;
        }
        parser->at = spaces_end(parser->source, end);
    }
    if (!entry->flags_at)
        entry->flags_at = parser->source.data + parser->at;
}

/* Reads what follows a backslash, and gives its size, or 0. */
static size_t read_escape(Span text, char *out)
{
    const char *known = text.size > 0 && text.data[0] ? strchr(escapes, text.data[0]) : NULL;
    if (known) {
        *out = escaped[known - escapes];
        return 1;
    }
    char digits[4] = {0}, *end;
    memcpy(digits, text.data, size_min(text.size, 3));
    const bool is_hex = digits[0] == 'x';
    if (!isxdigit((unsigned char)digits[is_hex]))
        return 0;
    *out = (char)strtol(digits + is_hex, &end, is_hex ? 16 : 8);
    return (size_t)(end - digits);
}

static bool read_string(Parser *parser, Error *err)
{
    const Span source = parser->source;
    size_t at = parser->at + 1;
    while (at < source.size && !strchr("\"\r\n", source.data[at])) {
        char byte = source.data[at++];
        if (byte == '\\') {
            const size_t size = read_escape(span_from(source, at), &byte);
            if (size == 0)
                return refuse(parser, "a backslash starts no escape; write it twice", err);
            at += size;
        }
        buffer_append(&parser->text, &byte, 1);
    }
    if (at == source.size || source.data[at] != '"')
        return refuse(parser, "a string lacks its closing quotation mark", err);
    parser->at = at + 1;
    return true;
}

static bool read_field(Parser *parser, const char *keyword, PoField *out, Error *err)
{
    const Span source = parser->source;
    const size_t start = parser->at;
    if (sees(parser, keyword))
        parser->at = spaces_end(source, start + strlen(keyword));
    if (parser->at == start || !sees(parser, "\""))
        return error_set(err, ERR_INVALID, "line %zu: expected %s and a string in quotation marks",
                         source_line_number(source, start), keyword);
    while (sees(parser, "\"")) {
        if (!read_string(parser, err))
            return false;
        out->source = span_slice(source, start, parser->at);
        parser->at = spaces_end(source, parser->at);
    }
    Buffer *text = &parser->text;
    out->text = (Span){arena_copy(parser->arena, buffer_text(text), text->size, err), text->size};
    const bool ok = out->text.data && buffer_check(text, err);
    buffer_free(text);
    return ok;
}

static bool read_forms(Parser *parser, PoEntry *entry, Error *err)
{
    PoField forms[MAX_PLURAL_FORMS] = {0};
    const bool is_plural = entry->plural.source.data;
    do {
        if (entry->form_count == MAX_PLURAL_FORMS)
            return refuse(parser, "there are too many plural forms", err);
        char keyword[32] = "msgstr";
        if (is_plural)
            snprintf(keyword, sizeof keyword, "msgstr[%zu]", entry->form_count);
        if (!read_field(parser, keyword, &forms[entry->form_count++], err))
            return false;
    } while (is_plural && sees(parser, "msgstr"));
    entry->forms = arena_copy(parser->arena, forms, entry->form_count * sizeof *forms, err);
    return entry->forms != NULL;
}

static bool read_entry(Parser *parser, PoEntry *entry, Error *err)
{
    entry->has_context = sees(parser, "msgctxt");
    return (!entry->has_context || read_field(parser, "msgctxt", &(PoField){0}, err)) &&
           read_field(parser, "msgid", &entry->id, err) &&
           (!sees(parser, "msgid_plural") ||
            read_field(parser, "msgid_plural", &entry->plural, err)) &&
           read_forms(parser, entry, err);
}

bool po_read_entries(Span source, Arena *arena, PoEntry **out, Error *err)
{
    Parser parser = {.source = source, .arena = arena};
    parser.at = spaces_end(source, utf8_bom_size(source.data, source.size));
    *out = NULL;
    bool ok = true;
    while (ok) {
        PoEntry entry = {0};
        read_comments(&parser, &entry);
        if (parser.at == source.size)
            break;
        if (sees(&parser, "domain")) {
            ok = read_field(&parser, "domain", &(PoField){0}, err);
            continue;
        }
        ok = read_entry(&parser, &entry, err) &&
             (*out = arena_copy(arena, &entry, sizeof entry, err));
        if (ok)
            out = &(*out)->next;
    }
    buffer_free(&parser.text);
    return ok;
}

void po_write_strings(Span text, Span line_break, Buffer *out)
{
    const bool has_lines = text.size > 0 && memchr(text.data, '\n', text.size - 1);
    const size_t valid = utf8_valid_prefix(text.data, text.size);
    buffer_append_text(out, "\"");
    for (size_t at = 0; at < text.size; at++) {
        if (has_lines && (at == 0 || text.data[at - 1] == '\n'))
            buffer_printf(out, "\"%.*s\"", (int)line_break.size, line_break.data);
        const unsigned char byte = (unsigned char)text.data[at];
        const char *known = byte ? strchr(escaped, byte) : NULL;
        if (known)
            buffer_printf(out, "\\%c", escapes[known - escaped]);
        else if (byte < ' ' || (byte >= 0x80 && at >= valid))
            buffer_printf(out, "\\%03o", byte);
        else
            buffer_append(out, &byte, 1);
    }
    buffer_append_text(out, "\"");
}
