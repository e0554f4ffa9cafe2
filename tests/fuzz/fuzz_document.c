/* Reads any text as a document, and writes it with other words. The first byte picks the format. */
#include "engine/documents/formats.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/pseudo_translation.h"

static const Format *pick_format(uint8_t byte)
{
    size_t count = 1;
    while (format_at(count))
        count++;
    return format_at(byte % count);
}

static bool is_utf8(Span text)
{
    return text.size == 0 || utf8_valid_prefix(text.data, text.size) == text.size;
}

static void check_pieces(const Passage *passage)
{
    size_t depth = 0;
    for (size_t i = 0; i < passage->count; i++) {
        const Inline *piece = &passage->pieces[i];
        promise(is_utf8(piece->text) && is_utf8(piece->markup), "pieces are UTF-8");
        promise(piece->kind != INLINE_CLOSE || depth > 0, "a pair opens before it closes");
        depth += piece->kind == INLINE_OPEN;
        depth -= piece->kind == INLINE_CLOSE;
    }
    promise(depth == 0, "pairs close");
}

static void check_passages(const Document *document)
{
    size_t done = 0;
    for (size_t i = 0; i < document->count; i++) {
        const Passage *passage = &document->passages[i];
        promise(done <= passage->start && passage->start <= passage->end &&
                    passage->end <= document->source.size,
                "passages are in order");
        done = passage->end;
        check_pieces(passage);
    }
}

static void check_rewriting(const Format *format, Span source, TextChange *change)
{
    Buffer out = {0};
    Error err;
    promise(pseudo_translate(format, source, change, source.size, &out, &err),
            "what is read can be written");
    Document again = {.format = format, .source = {buffer_text(&out), out.size}, .language = "de"};
    promise(is_utf8(again.source), "what is written is UTF-8");
    promise(format->read(&again, &err), "what is written can be read");
    document_free(&again);
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    limit_time();
    const char *text = (const char *)data + 1;
    Document document = {
        .format = pick_format(data[0]),
        .source = {text, utf8_valid_prefix(text, size - 1)},
        .language = "de",
    };
    Error err;
    if (document.format->read(&document, &err)) {
        check_passages(&document);
        check_rewriting(document.format, document.source, capitalise_text);
        check_rewriting(document.format, document.source, hostile_text);
    } else {
        promise(err.code == ERR_INVALID || err.code == ERR_UNSUPPORTED,
                "a refusal is the file's fault");
    }
    document_free(&document);
    return 0;
}
