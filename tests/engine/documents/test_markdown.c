/* Examples of Markdown, read and written. */
#include "engine/base/memory.h"
#include "engine/documents/formats.h"
#include "tests/support/pseudo_translation.h"
#include "tests/support/testing.h"

typedef struct {
    const char *source;
    const char *expected;
} Example;

/* Passages are joined by "|", with pairs as ‹ ›, points as · and opaque pieces' text in ⟦ ⟧. */
static void describe(const Document *document, Buffer *out)
{
    static const char *const signs[][2] = {
        [INLINE_TEXT] = {"", ""},   [INLINE_OPAQUE] = {"⟦", "⟧"}, [INLINE_OPEN] = {"‹", ""},
        [INLINE_CLOSE] = {"›", ""}, [INLINE_POINT] = {"·", ""},
    };
    for (size_t i = 0; i < document->count; i++) {
        buffer_append_text(out, i > 0 ? "|" : "");
        for (size_t k = 0; k < document->passages[i].count; k++) {
            const Inline piece = document->passages[i].pieces[k];
            buffer_printf(out, "%s%.*s%s", signs[piece.kind][0], (int)piece.text.size,
                          piece.text.data, signs[piece.kind][1]);
        }
    }
}

static void passages_are_what_a_reader_sees(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"# One #\n\nTwo\n===\n\n### Three {#id}\n", "One|Two|Three"},
        {"> - A *long\n>   line* with [a\nlink](x \"t\").\n", "A ‹long line› with ‹a link›."},
        {"- [ ] Do\n- [x] Done\n\n1) First\n", "Do|Done|First"},
        {"> [!NOTE]\n> Mind this.\n\n:::tip Name\nAnd this.\n:::\n", "Mind this.|And this."},
        {"Intro\na | b\n-|:-:\n`x\\|y` or z | **c**\n", "Intro|a|b|⟦x\\|y⟧ or z|‹c›"},
        {"```c\nint x;\n```\n\n    code\n\n~~~\n*y*\n~~~\n$$\nx = y\n$$\n", ""},
        {"[![Build](b.svg)](u) ![Logo](l.png)\n\nSee ![it](i).", "See ⟦it⟧."},
        {"See <http://a.b>, https://c.d/_e_/f (www.f.g) or h@i.jk.",
         "See ⟦http://a.b⟧, ⟦https://c.d/_e_/f⟧ (⟦www.f.g⟧) or ⟦h@i.jk⟧."},
        {"Fact[^1] ~~old~~.\n\n[^1]: Why\n    so.\n\n    More.\n", "Fact⟦^1⟧ ‹old›.|Why so.|More."},
        {"Let $a_1 * b_1$ cost $5 or $6.", "Let ⟦$a_1 * b_1$⟧ cost $5 or $6."},
        {"Hit <kbd>Esc</kbd>, <b>not <i translate=\"no\">Go</i></b><!-- c --> :tada:",
         "Hit ⟦Esc⟧, ‹not ⟦Go⟧›· ⟦:tada:⟧"},
        {"<p align=center>\n<b>Fast</b> *and*\nsmall<br>Try</p>\n<pre>\nx\n\ny</pre>\n",
         "‹Fast› *and* small|Try"},
        {"<div translate=no>\n\nKept\n\n</div>\n\n<h2>Title</h2>\n<script>a<b</script>", "Title"},
        {"Caf&eacute; &amp; \\*tea\\* &#33; &own; C:\\Users", "Café & *tea* ! ⟦&own;⟧ C:\\Users"},
        {"One  \ntwo\\\n*three  \nfour*", "One|two|‹three ·four›"},
        {"\xEF\xBB\xBF---\r\ntitle: Home\r\n---\r\nA\r\nline.\r\n", "A line."},
        {"+++\ntitle = 'Home'\n+++\nText", "Text"},
        {"---\nText\n\n---\n", "Text"},
        {"{% if a %}\nHi {{ a_b | c }}, [go]({{ site }}/x).\n{% endif %}",
         "Hi ⟦{{ a_b | c }}⟧, ‹go›."},
        {"[a]: x\n  'title'\n[Ü b]: <y>\nSee [A], [ü  B][], [c][a] and [d].",
         "See ‹A›, ‹ü B›, ‹c› and [d]."},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        Error err;
        Buffer seen = {0};
        Document document = {.format = &format_markdown, .source = span_of(examples[i].source)};
        assert_ok(format_markdown.read(&document, &err), err);
        describe(&document, &seen);
        assert_string_equal(buffer_text(&seen), examples[i].expected);
        document_free(&document);
        buffer_free(&seen);
    }
}

static void assert_written(const char *source, TextChange *change, const char *expected)
{
    Error err;
    Buffer out = {0};
    assert_ok(pseudo_translate(&format_markdown, span_of(source), change, 1, &out, &err), err);
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
}

static void all_but_text_stays(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"\xEF\xBB\xBF# use #\r\n\r\n> * a\r\n>   b\r\n", "\xEF\xBB\xBF# USE #\r\n\r\n> * A B\r\n"},
        {"see [use](#use), [faq] and [the\nfaq][]\n\n[faq]: a\n[the faq]: b\n",
         "SEE [USE](#use), [FAQ][faq] AND [THE FAQ][the faq]\n\n[faq]: a\n[the faq]: b\n"},
        {"| a  | b |\n|:--|--:|\n| `c` d | e\\|f |", "| A  | B |\n|:--|--:|\n| `c` D | E\\|F |"},
        {"> a `b\n> c` **_d_** ***e***", "> A `b\n> c` **_D_** ***E***"},
        {"<a href=x>\nb &lt;\nc</a>\n", "<a href=x>\nB &lt; C</a>\n"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        assert_written(examples[i].source, capitalise_text, examples[i].expected);
        assert_written(examples[i].source, keep_text, examples[i].source);
    }
}

static const char *script; /* new texts, each ended by "¦" or by its end */

static void follow_script(Span text, Random *random, Buffer *out)
{
    (void)text, (void)random;
    const size_t size = span_find(span_of(script), 0, span_of("¦"));
    buffer_append(out, script, size);
    script += script[size] ? size + strlen("¦") : size;
}

static void new_text_is_escaped_only_where_it_must_be(void **state)
{
    (void)state;
    static const char plain[] = "snake_case {name} %s a < b C:\\Users *.c a[0] R&D ~5 #1 $5 a|b";
    static const char *const examples[][3] = {
        {"a", plain, plain},
        {"a", "*b* <c> &amp; snake_case", "\\*b\\* \\<c> \\&amp; snake_case"},
        {"Use a@1.2", "Nimm x/a@1.2", "Nimm x/a@1.2"},
        {"a", "1. Mai", "1\\. Mai"},
        {"- a", "# b\n\n- c", "- \\# b - c"},
        {"a", "[b]: c", "[b]\\: c"},
        {"# a", "1. C#", "# 1. C#"},
        {"# a", "b #", "# b \\#"},
        {"|a|\n|-|", "- b|c", "|- b\\|c|\n|-|"},
        {"a [b](c)", "d!¦e]", "d\\![e\\]](c)"},
        {"a *b* c", "d¦ e ¦f", "d *e* f"},
        {"a _b_ c", "Haus¦tür¦en", "Haus*tür*en"},
        {"a **b** c", "d ¦(e)¦f", "d **(e)**&#102;"},
        {"*a* *b*", "c¦¦d", "<em>c</em><em>d</em>"},
        {"a http://b.c d", "die ¦-Seite", "die <http://b.c>-Seite"},
        {"`a` or `b`", "", "`a`<wbr>`b`"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        script = examples[i][1];
        assert_written(examples[i][0], follow_script, examples[i][2]);
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    const Span source = span_of("# a\n\n*b* [c] <b>d</b>\n\n|e|\n|-|\n\n<p>f</p>\n\n[c]: g\n");
    bool ok = false;
    for (size_t limit = 0; !ok; limit += 32) {
        Quota quota = {.limit = limit};
        Meter meter = {.quota = &quota};
        Error err;
        Buffer out = {0};
        mem_use_meter(&meter);
        ok = pseudo_translate(&format_markdown, source, capitalise_text, 1, &out, &err);
        mem_use_meter(NULL);
        if (ok)
            assert_string_equal(out.data,
                                "# A\n\n*B* [C][c] <b>D</b>\n\n|E|\n|-|\n\n<p>F</p>\n\n[c]: g\n");
        else
            assert_int_equal(err.code, ERR_NO_MEMORY);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passages_are_what_a_reader_sees),
        cmocka_unit_test(all_but_text_stays),
        cmocka_unit_test(new_text_is_escaped_only_where_it_must_be),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
