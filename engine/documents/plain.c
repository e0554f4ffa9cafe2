/* Plain text, which is one passage. */
#include "engine/base/utf8.h"
#include "engine/documents/formats.h"

static bool read_plain(Document *document, Error *err)
{
    const Span source = document->source;
    const size_t start = utf8_bom_size(source.data, source.size);
    Inline text = {.kind = INLINE_TEXT, .text = span_from(source, start)};
    return document_add(
        document, (Passage){.pieces = &text, .count = 1, .start = start, .end = source.size}, err);
}

static void write_passage(const Passage *passage, const Replacement *replacement, Buffer *out)
{
    (void)passage;
    for (size_t i = 0; i < replacement->count; i++)
        buffer_append(out, replacement->pieces[i].text.data, replacement->pieces[i].text.size);
}

static bool write_plain(const Document *document, const Replacement *replacements, Buffer *out,
                        Error *err)
{
    return document_splice(document, replacements, write_passage, out, err);
}

const Format format_text = {"text", ".txt .text ", read_plain, write_plain, NULL};
