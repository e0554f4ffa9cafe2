#include "tests/support/pseudo_translation.h"

#include <ctype.h>

#include "engine/base/sizes.h"

void keep_text(Span text, Random *random, Buffer *out)
{
    (void)random;
    buffer_append(out, text.data, text.size);
}

void capitalise_text(Span text, Random *random, Buffer *out)
{
    (void)random;
    for (size_t i = 0; i < text.size; i++)
        buffer_append(out, &(char){(char)toupper((unsigned char)text.data[i])}, 1);
}

void hostile_text(Span text, Random *random, Buffer *out)
{
    static const char *const parts[] = {
        "word", " ",  " ",    "Öl", "<b>", "</p>",   "<",       ">",   "&",    "&amp;",  "\"",  "'",
        "*",    "**", "_",    "`",  "```", "[a](b)", "]",       "!",   "# ",   "- ",     "1. ", "|",
        "\\",   "\n", "\n\n", "~~", "-->", "<!--",   "{\\an8}", "---", "    ", "msgid ", "\t",  ":",
    };
    (void)text;
    for (size_t count = 1 + random_next(random) % 6; count > 0; count--)
        buffer_append_text(out, parts[random_next(random) % COUNT_OF(parts)]);
    buffer_append_text(out, random_next(random) % 2 ? "word" : ".");
}

static bool replace(Document *document, const Passage *passage, TextChange *change, Random *random,
                    Replacement *out, Error *err)
{
    Inline *pieces =
        arena_copy(&document->arena, passage->pieces, passage->count * sizeof *pieces, err);
    *out = (Replacement){.pieces = pieces, .count = passage->count};
    bool ok = pieces != NULL;
    for (size_t i = 0; ok && i < passage->count; i++) {
        if (pieces[i].kind != INLINE_TEXT)
            continue;
        Buffer text = {0};
        change(pieces[i].text, random, &text);
        pieces[i].text =
            (Span){arena_copy(&document->arena, buffer_text(&text), text.size, err), text.size};
        ok = pieces[i].text.data && buffer_check(&text, err);
        buffer_free(&text);
    }
    return ok;
}

bool pseudo_translate(const Format *format, Span source, TextChange *change, uint64_t seed,
                      Buffer *out, Error *err)
{
    Random random = {seed};
    Document document = {.format = format, .source = source, .language = "de"};
    Replacement *replacements = NULL;
    if (format->read(&document, err))
        replacements = arena_alloc(&document.arena, document.count, sizeof *replacements, err);
    bool ok = replacements != NULL;
    for (size_t i = 0; ok && i < document.count; i++)
        ok = replace(&document, &document.passages[i], change, &random, &replacements[i], err);
    ok = ok && format->write(&document, replacements, out, err);
    document_free(&document);
    return ok;
}
