#include "tests/support/scripted_translation.h"

#include "tests/support/testing.h"

static const char signs[] = {[INLINE_TEXT] = ' ',  [INLINE_OPAQUE] = '@', [INLINE_OPEN] = '[',
                             [INLINE_CLOSE] = ']', [INLINE_POINT] = '|',  '\0'};

static void *allocate(Document *document, size_t count, size_t size)
{
    Error err;
    void *memory = arena_alloc(&document->arena, count + 1, size, &err);
    assert_ok(memory, err);
    return memory;
}

void assert_passages(const Format *format, const char *source, const char *lines)
{
    Document document = {.format = format, .source = span_of(source), .language = "de"};
    Buffer seen = {0};
    Error err;
    assert_ok(format->read(&document, &err), err);
    for (size_t i = 0; i < document.count; i++) {
        for (size_t k = 0; k < document.passages[i].count; k++) {
            const Inline *piece = &document.passages[i].pieces[k];
            if (piece->kind == INLINE_TEXT)
                buffer_append(&seen, piece->text.data, piece->text.size);
            else
                buffer_append(&seen, &signs[piece->kind], 1);
        }
        buffer_append_text(&seen, "\n");
    }
    assert_string_equal(buffer_text(&seen), lines);
    buffer_free(&seen);
    document_free(&document);
}

static Replacement read_line(Document *document, const Passage *passage, const char *line)
{
    const bool is_partial = line[0] == '~';
    Inline *pieces = allocate(document, strlen(line), sizeof *pieces);
    size_t count = 0, next[COUNT_OF(signs)] = {0};
    for (const char *at = line + is_partial; *at != '\n';) {
        const size_t size = strcspn(at, "@[]|\n");
        if (size > 0) {
            pieces[count++] = (Inline){.kind = INLINE_TEXT, .text = {at, size}};
            at += size;
            continue;
        }
        const InlineKind kind = (InlineKind)(strchr(signs, *at++) - signs);
        while (next[kind] < passage->count && passage->pieces[next[kind]].kind != kind)
            next[kind]++;
        require(next[kind] < passage->count, "too many signs in '%s'", line);
        pieces[count++] = passage->pieces[next[kind]++];
    }
    return (Replacement){count > 0 ? pieces : NULL, count, is_partial};
}

bool translate_by_script(const Format *format, const char *language, const char *source,
                         const char *lines, Buffer *out, Error *err)
{
    Document document = {.format = format, .source = span_of(source), .language = language};
    bool ok = format->read(&document, err);
    Replacement *replacements = allocate(&document, document.count, sizeof *replacements);
    for (size_t i = 0; ok && i < document.count && *lines; i++) {
        replacements[i] = read_line(&document, &document.passages[i], lines);
        lines += strcspn(lines, "\n") + 1;
    }
    require(!ok || !*lines, "no passage is left for '%s'", lines);
    ok = ok && format->write(&document, replacements, out, err);
    document_free(&document);
    return ok;
}

void assert_translation(const Format *format, const char *source, const char *lines,
                        const char *expected)
{
    Buffer out = {0};
    Error err;
    assert_ok(translate_by_script(format, "de", source, lines, &out, &err), err);
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
}

static Replacement scramble(Document *document, const Passage *passage, const char *const *extras,
                            Random *random)
{
    size_t extra_count = 0, most = 0, count = 0;
    while (extras[extra_count])
        extra_count++;
    for (size_t i = 0; i < passage->count; i++)
        most += 2 * passage->pieces[i].text.size + 1;
    Inline *pieces = allocate(document, most, sizeof *pieces);
    for (size_t i = 0; i < passage->count; i++) {
        const Span text = passage->pieces[i].text;
        if (passage->pieces[i].kind != INLINE_TEXT) {
            pieces[count++] = passage->pieces[i];
            continue;
        }
        for (size_t at = 0, end; at < text.size; at = end) {
            end = spaces_end(text, word_end(text, at));
            pieces[count++] = (Inline){.kind = INLINE_TEXT, .text = span_slice(text, at, end)};
            if (extra_count > 0 && random_below(random, 3) == 0)
                pieces[count++].text = span_of(extras[random_below(random, extra_count)]);
        }
    }
    /* Any neighbours may swap but two tags, two points, or a tag and an opaque piece. */
    for (size_t swaps = random_below(random, 4 * count + 1); count > 1 && swaps > 0; swaps--) {
        Inline *pair = &pieces[random_below(random, count - 1)];
        const bool has_one_point = (pair[0].kind == INLINE_POINT) != (pair[1].kind == INLINE_POINT);
        if (pair[0].kind == INLINE_TEXT || pair[1].kind == INLINE_TEXT || has_one_point) {
            const Inline first = pair[0];
            pair[0] = pair[1];
            pair[1] = first;
        }
    }
    return (Replacement){pieces, count, false};
}

void scramble_document(const Format *format, const char *source, const char *const *extras,
                       Random *random, Buffer *out)
{
    Document document = {.format = format, .source = span_of(source), .language = "de"};
    Error err;
    assert_ok(format->read(&document, &err), err);
    Replacement *replacements = allocate(&document, document.count, sizeof *replacements);
    for (size_t i = 0; i < document.count; i++)
        replacements[i] = scramble(&document, &document.passages[i], extras, random);
    assert_ok(format->write(&document, replacements, out, &err), err);
    document_free(&document);
}
