#include "engine/base/memory.h"
#include "engine/documents/formats.h"
#include "tests/support/pseudo_translation.h"
#include "tests/support/testing.h"

typedef struct {
    const char *source;
    const char *expected;
} Example;

/* Bars part the passages. A pair is in brackets, an opaque piece in backticks, and a point is ^. */
static void describe(const Document *document, Buffer *out)
{
    static const char *const signs[] = {
        [INLINE_TEXT] = "",   [INLINE_OPAQUE] = "`", [INLINE_OPEN] = "[",
        [INLINE_CLOSE] = "]", [INLINE_POINT] = "^",
    };
    for (size_t i = 0; i < document->count; i++) {
        buffer_append_text(out, i > 0 ? "|" : "");
        for (size_t j = 0; j < document->passages[i].count; j++) {
            const Inline *piece = &document->passages[i].pieces[j];
            buffer_append_text(out, signs[piece->kind]);
            buffer_append(out, piece->text.data, piece->text.size);
            buffer_append_text(out, piece->kind == INLINE_OPAQUE ? "`" : "");
        }
    }
}

static void check_passages(const Example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Document document = {.format = &format_html, .source = span_of(examples[i].source)};
        Error err;
        Buffer seen = {0};
        assert_ok(format_html.read(&document, &err), err);
        describe(&document, &seen);
        assert_string_equal(buffer_text(&seen), examples[i].expected);
        buffer_free(&seen);
        document_free(&document);
    }
}

static void sentences_are_whole_and_blocks_apart(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"", ""},
        {"Just words", "Just words"},
        {"\xEF\xBB\xBF<P>One\r\n  <B>two <i>three</I></b>.\r\n<P>Four", "One [two [three]].|Four"},
        {"<title>A <b> tag</title><h1>Head</h1><ul><li>One<li>Two</ul>", "A <b> tag|Head|One|Two"},
        {"<td>One<td>12.5 %<td>&nbsp;<td>Two", "One|Two"},
        {"Pick <select><option>Red<option>Blue</select><button>Go</button>", "Pick|Red|Blue|Go"},
        {"<p> <a id=x></a><a href=y><b> All of it </b></a> <!-- z --></p>", "All of it"},
        {"A <a id=\"x\"/>b<!-- <p> -->c <i class=icon></i>d<wbr>e", "A ^b^c ^d^e"},
        {"See <a href='a>b'><img src=x></a> <my-tag>here</my-tag>", "See `` [here]"},
        {"<a href=x><h2>Card</h2>More <b>text</b></a>", "Card|More [text]"},
        {"<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>字", "[漢^^^]字"},
    };
    check_passages(examples, COUNT_OF(examples));
}

static void lines_marks_and_labels_are_told_from_sentences(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"Main Street<br>New York<br/>me@example.org", "Main Street|New York|me@example.org"},
        {"add the eggs<br>stir the milk", "add the eggs|stir the milk"},
        {"It goes<br>on, <b>and</b><br>on.<br>next", "It goes ^on, [and] ^on.|next"},
        {"One<br><br>two <b>Three<br>Four</b>", "One|two ^Three|Four"},
        {"It is so.<sup><a href=#n>[12]</a></sup> Cats<sup>2</sup> purr", "It is so.^ Cats^ purr"},
        {"Use 5 m<sup>2</sup> of H<sub>2</sub>O on the 1<sup>st</sup>",
         "Use 5 m`2` of H`2`O on the 1[st]"},
        {"<a href=a>home</a> | <a href=b>about <b>us</b></a>", "home|about [us]"},
        {"<span>Save</span><span>Cancel</span>", "Save|Cancel"},
        {"<span>Visit </span><span>Paris</span>", "[Visit ][Paris]"},
        {"<b>Next</b>2. Setup<p><b>Mc</b>Coy came", "Next|2. Setup|[Mc]Coy came"},
        {"<b>Read</b> <i>this</i>", "[Read] [this]"},
        {"<a href=a>Tea</a> or <a href=b>Coffee</a>", "[Tea] or [Coffee]"},
    };
    check_passages(examples, COUNT_OF(examples));
}

static void code_and_marked_text_stay(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"Run <code>ls <em>a&amp;b</em></code> or <KBD>q</KBD>", "Run `ls a&b` or `q`"},
        {"<p><code>only code</code><pre>a <b translate=yes>b</b></pre>After", "After"},
        {"<style>p{}</style><textarea><p>a</textarea><template><p>b</template>C", "C"},
        {"<script>a<b; '</p>'<!-- <script></script> c --></SCRIPT >D", "D"},
        {"<script src=a />b</script>C", "C"},
        {"<?xml version='1.0'?><script src='a'/><title/>B<![CDATA[ c > d ]]>", "B"},
        {"A <svg><title>b</title><style/><text>c</text></svg> <math><mi>x</mi></math> d",
         "A `` `` d"},
        {"Ask <span translate=NO>Big <b>Co</b></span> or <i class='x notranslate'>Al</i>",
         "Ask `Big Co` or `Al`"},
        {"<i class=notranslated title='translate=no'>Yes</i>", "Yes"},
        {"<div translate=no>a<div>b</div><p translate=yes>C <tt>d</tt></p>e</div>F", "C `d`|F"},
        {"A <span translate=no>b <i translate>C</i> d</span> E", "A|C|E"},
        {"<p translate=no>a<p>B<ul><li translate=no>c<ul><li>d</ul><li>E</ul>", "B|E"},
        {"<table><tr translate=no><td>a<td>b<tr><td>C</table>", "C"},
        {"Hi {{ user.name }}, {% if a > b %}yes{% endif %}<?php $a->b() ?>Bye",
         "Hi `{{ user.name }}`,|yes|Bye"},
    };
    check_passages(examples, COUNT_OF(examples));
}

static void sloppy_tags_keep_their_order(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"<font size=2>One <b>two</b>", "One [two]"},
        {"One <b>two <i>three</i> four", "One ^two ^three^ four"},
        {"One <b>two <i>three</b> four</i> five", "One ^two ^three^ four^ five"},
        {"<b>One <code>two</b> three</code> four", "One|four"},
        {"One <b>two <code>ls</code> <i>three</i>", "One|two `ls` [three]"},
        {"<p>Use <code>ls<p>Next", "Use|Next"},
        {"If a < b <3 then <a href=\"never ends", "If a < b <3 then"},
        {"A<!-->b<!-- c --!>d<!-- never ends", "A^b^d"},
        /* gumbo's tree builder aborts on these. */
        {"A<table><svg><select><title><select><td>", "A"},
        {"A<table><math><td><mi><select></table>", "A"},
        {"A<table><svg><desc><![CDATA[a]]>b", "A"},
    };
    check_passages(examples, COUNT_OF(examples));
}

static void references_are_decoded(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"&Ouml;l &lt;&#228;&#xE4;&#XE4&gt; &amp;amp;", "Öl <äää> &amp;"},
        {"AT&T &copy 1 &# & &#150; &CounterClockwiseContourIntegral;", "AT&T © 1 &# & – ∳"},
        {"a&#0;&#xD800;&#4294967361;&#000000000000000000000000000000000000000065;", "a���A"},
        {"hy&shy;phen&#10; &product; x&nbsp;y", "hyphen `&product;` x\u00A0y"},
    };
    check_passages(examples, COUNT_OF(examples));
}

static void german_text(Span text, Random *random, Buffer *out)
{
    (void)text;
    (void)random;
    buffer_append_text(out, "Öl <&> {{x}} {y}");
}

static void new_text_is_escaped_and_the_rest_stays(void **state)
{
    (void)state;
    static const Example examples[] = {
        {"\xEF\xBB\xBF<P  title='Oil'>\r\n Oil\r\n</P>\r\n",
         "\xEF\xBB\xBF<P  title='Oil'>\r\n Öl &lt;&amp;&gt; &#123;{x}} {y}\r\n</P>\r\n"},
        {"<meta charset=\"UTF-8\">Oil", "<meta charset=\"UTF-8\">Öl &lt;&amp;&gt; &#123;{x}} {y}"},
        {"Oil<meta charset=latin1>", "&#214;l &lt;&amp;&gt; &#123;{x}} {y}<meta charset=latin1>"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        Buffer out = {0};
        Error err;
        assert_ok(
            pseudo_translate(&format_html, span_of(examples[i].source), german_text, 0, &out, &err),
            err);
        assert_string_equal(buffer_text(&out), examples[i].expected);
        buffer_free(&out);
    }
}

static Buffer repeated(const char *start, const char *unit, size_t count)
{
    Buffer text = {0};
    buffer_append_text(&text, start);
    while (count-- > 0)
        buffer_append_text(&text, unit);
    return text;
}

static bool rewrite_within(const Buffer *source, size_t bytes, Error *err)
{
    Quota quota = {.limit = bytes};
    Meter meter = {.quota = &quota};
    Buffer out = {0};
    mem_use_meter(&meter);
    const bool ok =
        pseudo_translate(&format_html, (Span){source->data, source->size}, keep_text, 0, &out, err);
    buffer_free(&out);
    mem_use_meter(NULL);
    return ok;
}

static void nesting_has_a_limit(void **state)
{
    (void)state;
    Buffer source = repeated("\n\n", "<b>a", 512);
    Error err;
    assert_ok(rewrite_within(&source, MEBIBYTE, &err), err);
    buffer_append_text(&source, "<b>");
    assert_refused(rewrite_within(&source, MEBIBYTE, &err), err, ERR_INVALID,
                   "line 3: HTML elements are nested more than 512 deep");
    buffer_free(&source);
}

static void large_and_nasty_pages_take_linear_memory(void **state)
{
    (void)state;
    static const char *const pages[][2] = {
        {"", "<p>a"},
        {"", "<li><b>a"},
        {"<table>", "<tr><td>a"},
        {"A", "<br>a"},
        {"<a ", "b=c "},
        {"A", "</b>a"},
        {"", "<a>b</a>"},
        {"A", "{{a "},
        {"A<code>", "<i>a</i>"},
        {"<script>", "<!--<script>"},
        {"A", "&amp;    "},
        {"A", "<!---->"},
    };
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        Buffer source = repeated(pages[i][0], pages[i][1], 10000);
        Error err;
        assert_ok(rewrite_within(&source, 200 * source.size, &err), err);
        buffer_free(&source);
    }
}

static void a_refused_allocation_is_an_error(void **state)
{
    (void)state;
    Buffer source = repeated("", "<div>A <b>b &amp; c</b><br>d <code>e</code>", 20);
    Error err;
    size_t bytes = 1;
    for (; !rewrite_within(&source, bytes, &err); bytes += 64)
        require(bytes < MEBIBYTE, "%s", err.message);
    assert_true(bytes > source.size);
    buffer_free(&source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sentences_are_whole_and_blocks_apart),
        cmocka_unit_test(lines_marks_and_labels_are_told_from_sentences),
        cmocka_unit_test(code_and_marked_text_stay),
        cmocka_unit_test(sloppy_tags_keep_their_order),
        cmocka_unit_test(references_are_decoded),
        cmocka_unit_test(new_text_is_escaped_and_the_rest_stays),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(large_and_nasty_pages_take_linear_memory),
        cmocka_unit_test(a_refused_allocation_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
