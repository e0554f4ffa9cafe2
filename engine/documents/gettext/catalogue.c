/* gettext's catalogues and templates. Only empty translations are filled. */
#include <ctype.h>

#include "engine/base/utf8.h"
#include "engine/documents/formats.h"
#include "engine/documents/gettext/accelerators.h"
#include "engine/documents/gettext/header.h"
#include "engine/documents/gettext/message.h"
#include "engine/documents/source_lines.h"

/* An entry that lacks a translation. */
typedef struct Gap {
    struct Gap *next;
    const PoEntry *entry;
    Message singular;
    Message plural;
} Gap;

typedef struct {
    PoHeader header;
    Gap *gaps;
} Catalogue;

static bool is_text(Span text)
{
    return utf8_valid_prefix(text.data, strlen(text.data)) == text.size;
}

/* These ask a translator for names or a setting, and a program acts on the answer. */
static bool is_question(Span id)
{
    return span_equals(id, span_of("translator-credits")) ||
           span_equals(id, span_of("translator_credits")) ||
           span_equals(id, span_of("Your names")) || span_equals(id, span_of("Your emails")) ||
           ((span_starts_with(id, span_of("default:")) ||
             span_starts_with(id, span_of("calendar:"))) &&
            word_end(id, 0) == id.size);
}

/* msgfmt refuses a translated entry whose strings differ in this. */
static bool have_same_ends(Span a, Span b)
{
    return b.size > 0 && (a.data[0] == '\n') == (b.data[0] == '\n') &&
           (a.data[a.size - 1] == '\n') == (b.data[b.size - 1] == '\n');
}

static bool needs_translation(const PoEntry *entry, const Plurals *plurals)
{
    const Span id = entry->id.text, plural = entry->plural.text;
    bool has_gap = false;
    for (size_t i = 0; i < entry->form_count; i++) {
        const bool is_empty = entry->forms[i].text.size == 0;
        if (plural.data && i >= plurals->count && !is_empty)
            return false; /* it would be lost */
        has_gap |= is_empty;
    }
    return has_gap && !entry->is_fuzzy && id.size > 0 && is_text(id) && !is_question(id) &&
           (!plural.data || (is_text(plural) && have_same_ends(id, plural)));
}

/* Whether any message is such as "_File". */
static bool has_labels(const PoEntry *entry)
{
    for (; entry; entry = entry->next) {
        const Span id = entry->id.text;
        if (is_text(id) && id.size > 2 && islower((unsigned char)id.data[2]) &&
            accelerator_find(id, false) == 0)
            return true;
    }
    return false;
}

static bool read_catalogue(Document *document, Error *err)
{
    Catalogue *catalogue = arena_alloc(&document->arena, 1, sizeof *catalogue, err);
    PoEntry *entries;
    if (!catalogue || !po_read_entries(document->source, &document->arena, &entries, err) ||
        !po_read_header(document, entries, &catalogue->header, err))
        return false;
    document->state = catalogue;
    const bool among_labels = has_labels(entries);
    Gap **last = &catalogue->gaps;
    for (const PoEntry *entry = entries; entry; entry = entry->next) {
        if (!needs_translation(entry, &catalogue->header.plurals))
            continue;
        Gap *gap = *last = arena_alloc(&document->arena, 1, sizeof *gap, err);
        if (!gap ||
            !message_read(document, &entry->id, entry->syntaxes, among_labels, &gap->singular, err))
            return false;
        if (entry->plural.text.data && !message_read(document, &entry->plural, entry->syntaxes,
                                                     among_labels, &gap->plural, err))
            return false;
        gap->entry = entry;
        last = &gap->next;
    }
    return true;
}

typedef struct {
    const Document *document;
    const PoHeader *header;
    Span line_break;
    const char *done; /* the source is copied up to here */
    bool owes_header;
    Buffer *out;
} Writer;

static void copy_to(Writer *writer, const char *end)
{
    buffer_append(writer->out, writer->done, (size_t)(end - writer->done));
    writer->done = end;
}

static void write_line_break(Writer *writer)
{
    buffer_append(writer->out, writer->line_break.data, writer->line_break.size);
}

/* Writes the header if it belongs before `limit`. A new one comes first. */
static void write_header(Writer *writer, const char *limit)
{
    const PoEntry *entry = writer->header->entry;
    if (!writer->owes_header || (entry && entry->id.source.data > limit))
        return;
    writer->owes_header = false;
    if (entry) {
        copy_to(writer, entry->forms[0].source.data);
        writer->done += entry->forms[0].source.size;
    } else {
        copy_to(writer, writer->done + utf8_bom_size(writer->done, writer->document->source.size));
        buffer_append_text(writer->out, "msgid \"\"");
        write_line_break(writer);
    }
    buffer_append_text(writer->out, "msgstr ");
    po_write_strings(writer->header->new_text, writer->line_break, writer->out);
    if (!entry) {
        write_line_break(writer);
        write_line_break(writer);
    }
}

static void mark_fuzzy(Writer *writer, const PoEntry *entry)
{
    copy_to(writer, entry->flags_at);
    buffer_append_text(writer->out, entry->has_flags ? " fuzzy," : "#, fuzzy");
    if (!entry->has_flags)
        write_line_break(writer);
}

/* The singular goes in the form for 1, unless that form needs the number and it has none. */
static void write_plurals(Writer *writer, const PoEntry *entry, Span singular, Span plural)
{
    const Plurals *plurals = &writer->header->plurals;
    if (!directives_agree(entry->syntaxes, entry->plural.text, singular, plurals->singular_is_rare))
        singular = plural;
    for (size_t i = 0; i < plurals->count; i++) {
        if (i > 0)
            write_line_break(writer);
        if (i < entry->form_count && entry->forms[i].text.size > 0) {
            buffer_append(writer->out, entry->forms[i].source.data, entry->forms[i].source.size);
            continue;
        }
        buffer_printf(writer->out, "msgstr[%zu] ", i);
        po_write_strings(i == plurals->singular ? singular : plural, writer->line_break,
                         writer->out);
    }
}

static void write_entry(Writer *writer, const PoEntry *entry, Span singular, Span plural)
{
    copy_to(writer, entry->forms[0].source.data);
    if (entry->plural.text.data) {
        write_plurals(writer, entry, singular, plural);
    } else {
        buffer_append_text(writer->out, "msgstr ");
        po_write_strings(singular, writer->line_break, writer->out);
    }
    const Span last = entry->forms[entry->form_count - 1].source;
    writer->done = last.data + last.size;
}

static bool fill_gap(Writer *writer, const Gap *gap, const Replacement *replacements)
{
    Buffer singular = {0}, plural = {0};
    bool is_partial = false;
    size_t written =
        message_write(writer->document, &gap->singular, replacements, &singular, &is_partial);
    if (gap->plural.text.data)
        written +=
            message_write(writer->document, &gap->plural, replacements, &plural, &is_partial);
    if (singular.failed || plural.failed) {
        writer->out->failed = true;
    } else if (written > 0) {
        write_header(writer, gap->entry->id.source.data);
        if (is_partial)
            mark_fuzzy(writer, gap->entry);
        write_entry(writer, gap->entry, (Span){singular.data, singular.size},
                    (Span){plural.data, plural.size});
    }
    buffer_free(&singular);
    buffer_free(&plural);
    return written > 0;
}

static bool write_catalogue(const Document *document, const Replacement *replacements, Buffer *out,
                            Error *err)
{
    const Catalogue *catalogue = document->state;
    const Span source = document->source;
    Writer writer = {
        .document = document,
        .header = &catalogue->header,
        .line_break = source_line_break(source),
        .done = source.data,
        .owes_header = catalogue->header.new_text.size > 0,
        .out = out,
    };
    bool is_changed = false;
    for (const Gap *gap = catalogue->gaps; gap; gap = gap->next)
        is_changed |= fill_gap(&writer, gap, replacements);
    if (is_changed)
        write_header(&writer, source.data + source.size);
    copy_to(&writer, source.data + source.size);
    return buffer_check(out, err);
}

const Format format_po = {"po", ".po .pot ", read_catalogue, write_catalogue, message_check};
