#include "engine/documents/gettext/header.h"

#include <ctype.h>
#include <strings.h>

#include "engine/base/sizes.h"
#include "engine/documents/source_lines.h"
#include "engine/text/ascii.h"

/* The rest of the line that starts with `name`; no data when there is none. */
static Span find_field(Span header, const char *name)
{
    const size_t size = strlen(name);
    for (size_t at = 0; at + size <= header.size; at = source_next_line(header, at)) {
        if (strncasecmp(header.data + at, name, size) == 0)
            return span_slice(header, at + size, source_line_end(header, at));
    }
    return (Span){0};
}

/* The first word of a field's value, after `label`. */
static Span find_word(const Buffer *header, const char *name, const char *label)
{
    const Span field = find_field((Span){header->data, header->size}, name);
    const size_t at = field.data ? span_find(field, 0, span_of(label)) + strlen(label) : 0;
    if (!field.data || at > field.size)
        return span_of("");
    const char *word = field.data + at + strspn(field.data + at, " ");
    return (Span){word, strcspn(word, " ;\r\n")};
}

static void set_field(Buffer *header, const char *name, const char *value)
{
    const Span text = {buffer_text(header), header->size}, old = find_field(text, name);
    Buffer changed = {.failed = header->failed};
    if (old.data)
        buffer_printf(&changed, "%.*s %s%s", (int)(old.data - text.data), text.data, value,
                      old.data + old.size);
    else
        buffer_printf(&changed, "%s%s%s %s\n", text.data,
                      text.size > 0 && text.data[text.size - 1] != '\n' ? "\n" : "", name, value);
    buffer_free(header);
    *header = changed;
}

static bool is_word(Span word, const char *expected)
{
    return word.size == strlen(expected) && strncasecmp(word.data, expected, word.size) == 0;
}

/* New text is UTF-8, which a catalogue that is all ASCII may as well say that it is. */
static bool settle_charset(Span source, const PoEntry *entries, Buffer *header, Error *err)
{
    const Span charset = find_word(header, "Content-Type:", "charset=");
    if (is_word(charset, "UTF-8"))
        return true;
    bool is_safe = span_is_ascii(source);
    for (const PoEntry *entry = entries; entry; entry = entry->next) {
        is_safe &= span_is_ascii(entry->id.text);
        for (size_t i = 0; i < entry->form_count; i++)
            is_safe &= span_is_ascii(entry->forms[i].text);
    }
    if (!is_safe && charset.size > 0 && !is_word(charset, "CHARSET") && !is_word(charset, "UTF8"))
        return error_set(err, ERR_INVALID,
                         "line %zu: the catalogue's charset is %.*s; convert it with "
                         "msgconv --to-code=UTF-8",
                         source_line_number(source, span_find(source, 0, span_of("charset="))),
                         (int)size_min(charset.size, 40), charset.data);
    set_field(header, "Content-Type:", "text/plain; charset=UTF-8");
    return true;
}

/* The two letters of a code such as "pt_BR", or nothing. Norwegian has two codes. */
static Span short_code(Span code)
{
    const bool is_short =
        code.size == 2 || (code.size > 2 && !isalpha((unsigned char)code.data[2]));
    code.size = is_short ? 2 : 0;
    return is_word(code, "no") ? span_of("nb") : code;
}

static bool settle_language(const char *language, Buffer *header, Error *err)
{
    const Span declared = find_word(header, "Language:", "");
    const Span old = short_code(declared), new = short_code(span_of(language));
    /* Some tools give a template the language of its messages. */
    if (declared.size == 0 || is_word(declared, "LANGUAGE") ||
        (is_word(old, "en") && !is_word(new, "en"))) {
        set_field(header, "Language:", language);
        return true;
    }
    return old.size == 0 || new.size == 0 || strncasecmp(old.data, new.data, 2) == 0 ||
           error_set(err, ERR_INVALID,
                     "the catalogue's header has 'Language: %.*s', but the target is '%.20s'",
                     (int)size_min(declared.size, 20), declared.data, language);
}

static bool settle_plurals(const char *language, const PoEntry *entries, Buffer *header,
                           Plurals *out, Error *err)
{
    const Span declared = find_field((Span){header->data, header->size}, "Plural-Forms:");
    if (plurals_read(declared, out))
        return true;
    while (entries && !entries->plural.source.data)
        entries = entries->next;
    const char *rule = language ? plurals_of_language(language) : NULL;
    if (!rule)
        return !entries || error_set(err, ERR_INVALID,
                                     "the catalogue has plurals, so its header needs the "
                                     "Plural-Forms of the target language; msginit adds them");
    if (entries || declared.data)
        set_field(header, "Plural-Forms:", rule);
    return plurals_read(span_of(rule), out);
}

bool po_read_header(Document *document, const PoEntry *entries, PoHeader *out, Error *err)
{
    const PoEntry *entry = entries;
    while (entry && (entry->id.text.size > 0 || entry->has_context || entry->plural.source.data))
        entry = entry->next;
    *out = (PoHeader){.entry = entry};
    const Span old = span_of(entry ? entry->forms[0].text.data : "");
    Buffer header = {0};
    buffer_append(&header, old.data, old.size);
    bool ok = settle_charset(document->source, entries, &header, err) &&
              (!document->language || settle_language(document->language, &header, err)) &&
              settle_plurals(document->language, entries, &header, &out->plurals, err) &&
              buffer_check(&header, err);
    if (ok && !span_equals(old, (Span){header.data, header.size})) {
        out->new_text.data = arena_copy(&document->arena, header.data, header.size, err);
        out->new_text.size = header.size;
        ok = out->new_text.data != NULL;
    }
    buffer_free(&header);
    return ok;
}
