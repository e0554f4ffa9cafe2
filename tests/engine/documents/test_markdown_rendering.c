/* Generated documents get hostile text and shuffled pieces. GitHub's parser must then render each
 * passage as exactly those pieces, in a page that is otherwise the same. */
#include <cmark-gfm-core-extensions.h>

#include "engine/documents/formats.h"
#include "tests/support/pseudo_translation.h"
#include "tests/support/testing.h"

enum {
    DOCUMENTS = 2000,
    BLOCKS = 3,
    MOST_PIECES = 2048
};

#define PICK(random, array) (array)[random_below(random, COUNT_OF(array))]
#define STAND_IN "PASSAGE"

/* What is around a passage, and between its lines. */
static const struct {
    const char *before;
    const char *wrap;
    const char *after;
} places[] = {
    {"", "\n", ""},
    {"", "\r\n", "\r\n==="},
    {"## ", NULL, ""},
    {"# ", NULL, " #"},
    {"- ", "\n  ", ""},
    {"1. [x] ", "\n", ""},
    {"> * ", "\n>   ", ""},
    {"> [!TIP]\n> ", "\n> ", ""},
    {"[other]: /o\n", "\n", ""},
    {"1  \n", "\n", "\\\n2"},
    {"| 1 | 2 |\n|-|-|\n|", NULL, "| 3 |"},
    {"1 | 2\n--|--\n", NULL, " | 3"},
    {"```\n*a*\n```\n", "\n", "\n***"},
};

typedef struct {
    const char *markup;
    const char *html;
} Rendering;

static const Rendering singles[] = {
    {"`a*`", "<code>a*</code>"},
    {"``b`c``", "<code>b`c</code>"},
    {"![i](j)", "<img src=\"j\" alt=\"i\" />"},
    {"[1]", "<a href=\"/1\">1</a>"},
    {"<kbd>K</kbd>", "<kbd>K</kbd>"},
    {"<!-- c -->", "<!-- c -->"},
    {"{{ v }}", "{{ v }}"},
    {"$x$", "$x$"},
    {"<http://a.b>", "<a href=\"http://a.b\">http://a.b</a>"},
    {"https://c.de/f", "<a href=\"https://c.de/f\">https://c.de/f</a>"},
    {"www.g.hi", "<a href=\"http://www.g.hi\">www.g.hi</a>"},
    {"j@k.lm", "<a href=\"mailto:j@k.lm\">j@k.lm</a>"},
};
enum {
    LINKLESS_SINGLES = 3
};

static const Rendering pairs[][2] = {
    {{"*", "<em>"}, {"*", "</em>"}},
    {{"_", "<em>"}, {"_", "</em>"}},
    {{"**", "<strong>"}, {"**", "</strong>"}},
    {{"__", "<strong>"}, {"__", "</strong>"}},
    {{"~~", "<del>"}, {"~~", "</del>"}},
    {{"<b>", "<b>"}, {"</b>", "</b>"}},
    {{"[", "<a href=\"/u\">"}, {"](/u)", "</a>"}},
    {{"[", "<a href=\"/w\">"}, {"][word]", "</a>"}},
};

static void generate(Random *random, const char *wrap, int depth, bool in_link, Buffer *out)
{
    buffer_append_text(out, "word");
    for (size_t count = random_below(random, 3); count > 0; count--) {
        const Rendering *pair = PICK(random, pairs);
        const bool is_link = pair->markup[0] == '[';
        buffer_append_text(out, " ");
        if (depth == 2 || (is_link && in_link) || random_below(random, 2)) {
            const size_t choices = in_link ? LINKLESS_SINGLES : COUNT_OF(singles);
            buffer_append_text(out, singles[random_below(random, choices)].markup);
        } else if (is_link && random_below(random, 3) == 0) {
            buffer_append_text(out, random_below(random, 2) ? "[word]" : "[word][]");
        } else {
            buffer_append_text(out, pair[0].markup);
            generate(random, wrap, depth + 1, in_link || is_link, out);
            buffer_append_text(out, pair[1].markup);
        }
        const bool breaks = wrap && depth > 0 && random_below(random, 8) == 0;
        buffer_printf(out, "%s%sword", breaks ? "  " : "",
                      breaks || (wrap && random_below(random, 2)) ? wrap : " ");
    }
}

typedef struct {
    Random *random;
    Arena *arena;
    Inline *pieces;
    size_t count;
    Buffer html; /* that the pieces should render as */
} Shuffle;

static void add_text(Shuffle *shuffle, bool may_be_blank)
{
    static const char *const parts[] = {
        "a",  "b",  "語", " ",  ".", "(",      ")",   "„",   "*",  "_",         "~",
        "`",  "\\", "[",  "]",  "!", "<",      "&",   "#",   "-",  "=",         "|",
        ":",  "1",  "$",  "\"", "+", "[word]", "'",   ">",   "{{", "[x]",       "lt;",
        "\n", "",   "",   "\t", "/", "^",      "<a ", "www", "u>", "http://a.b"};
    Buffer text = {0};
    if (random_below(shuffle->random, 3) == 0)
        hostile_text(span_of(""), shuffle->random, &text);
    for (size_t count = random_below(shuffle->random, 4); count > 0; count--)
        buffer_append_text(&text, PICK(shuffle->random, parts));
    if (!may_be_blank && span_trim(span_of(buffer_text(&text))).size == 0)
        buffer_append_text(&text, "a");
    Error err;
    const char *copy = arena_copy(shuffle->arena, buffer_text(&text), text.size, &err);
    assert_ok(copy, err);
    shuffle->pieces[shuffle->count++] = (Inline){INLINE_TEXT, span_of(copy), span_of("")};
    for (const char *c = copy; *c; c++) {
        static const char signs[] = "&<>\"";
        static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
        const char *sign = strchr(signs, *c);
        buffer_append_text(&shuffle->html, sign ? entities[sign - signs] : (char[]){*c, '\0'});
    }
    buffer_free(&text);
}

static void add_markup(Shuffle *shuffle, Inline piece, const char *html)
{
    shuffle->pieces[shuffle->count++] = piece;
    buffer_append_text(&shuffle->html, html);
}

static const char *html_of_single(Span markup)
{
    for (size_t i = 0; i < COUNT_OF(singles); i++) {
        if (span_equals(markup, span_of(singles[i].markup)))
            return singles[i].html;
    }
    require(span_starts_with(markup, span_of("  ")), "unexpected '%s'", markup.data);
    return "<br>";
}

static const Rendering *pair_closed_by(Span markup)
{
    size_t i = 0;
    while (i < COUNT_OF(pairs) && !span_equals(markup, span_of(pairs[i][1].markup)))
        i++;
    require(i < COUNT_OF(pairs), "unexpected '%s'", markup.data);
    return pairs[i];
}

/* Adds the markup from `first` to `end`, starting at any piece and going round, in new text. */
static void add_shuffled(Shuffle *shuffle, const Inline *first, const Inline *end)
{
    struct {
        const Inline *first, *last;
    } children[8];
    size_t count = 0;
    for (int depth = 0; first < end; first++) {
        if (depth == 0 && first->kind != INLINE_TEXT)
            children[count++].first = first;
        depth += (first->kind == INLINE_OPEN) - (first->kind == INLINE_CLOSE);
        if (count > 0 && first->kind != INLINE_TEXT)
            children[count - 1].last = first;
    }
    const size_t turn = random_below(shuffle->random, 2);
    add_text(shuffle, count > 0);
    for (size_t i = 0; i < count; i++) {
        const Inline *opener = children[(i + turn) % count].first;
        const Inline *closer = children[(i + turn) % count].last;
        if (opener == closer) {
            add_markup(shuffle, *opener, html_of_single(opener->markup));
        } else {
            add_markup(shuffle, *opener, pair_closed_by(closer->markup)[0].html);
            add_shuffled(shuffle, opener + 1, closer);
            add_markup(shuffle, *closer, pair_closed_by(closer->markup)[1].html);
        }
        add_text(shuffle, true);
    }
}

/* Drops what makes no difference to see, and white space, which the examples cover. */
static void append_bare(const char *html, Buffer *out)
{
    while (*html) {
        if (strncmp(html, "<wbr>", 5) == 0)
            html += 5;
        else if (strncmp(html, " />", 3) == 0)
            html += 2;
        else if (strchr(" \t\n", *html))
            html++;
        else
            buffer_append(out, html++, 1);
    }
}

static void render(const Buffer *markdown, Buffer *out)
{
    static const char *const extensions[] = {"table", "strikethrough", "autolink", "tasklist"};
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_UNSAFE);
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(extensions[i]));
    cmark_parser_feed(parser, markdown->data, markdown->size);
    cmark_node *root = cmark_parser_finish(parser);
    char *html = cmark_render_html(root, CMARK_OPT_UNSAFE, NULL);
    append_bare(html, out);
    free(html);
    cmark_node_free(root);
    cmark_parser_free(parser);
}

static void check_document(uint64_t seed)
{
    Random random = {seed};
    Buffer source = {0}, frame = {0}, page = {0}, expected = {0}, written = {0}, rendered = {0};
    for (size_t i = 0; i < BLOCKS; i++) {
        const size_t place = random_below(&random, COUNT_OF(places));
        buffer_append_text(&source, places[place].before);
        generate(&random, places[place].wrap, 0, false, &source);
        buffer_printf(&source, "%s\n\n", places[place].after);
        buffer_printf(&frame, "%s" STAND_IN "%s\n\n", places[place].before, places[place].after);
    }
    buffer_append_text(&source, "[word]: /w\n[1]: /1\n");
    render(&frame, &page);

    Error err;
    Document document = {.format = &format_markdown, .source = span_of(source.data)};
    assert_ok(format_markdown.read(&document, &err), err);
    require(document.count == BLOCKS, "%zu passages in:\n%s", document.count, source.data);
    Replacement replacements[BLOCKS] = {0};
    assert_ok(format_markdown.write(&document, replacements, &written, &err), err);
    assert_string_equal(written.data, source.data);

    static Inline pieces[BLOCKS][MOST_PIECES];
    const char *rest = page.data;
    for (size_t i = 0; i < BLOCKS; i++) {
        const Passage *passage = &document.passages[i];
        Shuffle shuffle = {.random = &random, .arena = &document.arena, .pieces = pieces[i]};
        add_shuffled(&shuffle, passage->pieces, passage->pieces + passage->count);
        replacements[i] = (Replacement){.pieces = shuffle.pieces, .count = shuffle.count};
        const char *stand_in = strstr(rest, STAND_IN);
        require(stand_in, "the page lacks a passage");
        buffer_append(&expected, rest, (size_t)(stand_in - rest));
        append_bare(buffer_text(&shuffle.html), &expected);
        rest = stand_in + strlen(STAND_IN);
        buffer_free(&shuffle.html);
    }
    buffer_append_text(&expected, rest);

    buffer_resize(&written, 0);
    assert_ok(format_markdown.write(&document, replacements, &written, &err), err);
    render(&written, &rendered);
    require(strcmp(rendered.data, expected.data) == 0, "seed %d:\n%s\nrenders as\n%s\nand not\n%s",
            (int)seed, written.data, rendered.data, expected.data);

    document_free(&document);
    Buffer *const buffers[] = {&source, &frame, &page, &expected, &written, &rendered};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
}

static void any_replacement_renders_as_its_pieces(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < DOCUMENTS; seed++)
        check_document(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_replacement_renders_as_its_pieces)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
