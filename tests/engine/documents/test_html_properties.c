/* Random pages get hostile text and reordered pieces. gumbo's tree says what a browser would see.
 * In these pages text to translate is "z", and text that must stay is "K". */
#include <gumbo.h>

#include "engine/documents/formats.h"
#include "tests/support/pseudo_translation.h"
#include "tests/support/testing.h"

typedef struct {
    Random random;
    bool is_sloppy;
    Buffer source;
    Buffer given; /* all the new text */
    unsigned next_id;
} Trial;

#define PICK(trial, list) ((list)[random_below(&(trial)->random, COUNT_OF(list))])

static bool one_in(Trial *trial, unsigned count)
{
    return random_below(&trial->random, count) == 0;
}

static void add_words(Trial *trial, int depth)
{
    static const char *const leaves[] = {
        "z",
        " z z ",
        "Z\r\n z",
        "&#122;",
        " ",
        "<br>",
        "<img alt='a > b'>",
        "<!-- <p> -->",
        "<code>K <var>K</var></code>",
        "<a id=x></a>",
        "<u translate=no>K</u>",
        "<svg><title>K</title><g/></svg>",
        "<script>K</script>",
        "<button>z</button>",
    };
    static const char *const pairs[] = {"b", "EM", "span", "i", "x-y"};
    for (size_t count = 1 + random_below(&trial->random, 5); count > 0; count--) {
        if (depth == 0 || !one_in(trial, 3)) {
            buffer_append_text(&trial->source, PICK(trial, leaves));
            continue;
        }
        const char *name = PICK(trial, pairs);
        buffer_printf(&trial->source, "<%s id=%u>", name, trial->next_id++);
        add_words(trial, depth - 1);
        if (trial->is_sloppy && one_in(trial, 4))
            name = PICK(trial, pairs);
        if (!trial->is_sloppy || !one_in(trial, 6))
            buffer_printf(&trial->source, "</%s>", name);
    }
}

static void add_blocks(Trial *trial, int depth)
{
    static const struct {
        const char *start;
        const char *end;
        bool holds_blocks;
    } blocks[] = {
        {"<p>", "</p>\n", false},
        {"<H2 class=\"a\">", "</h2>", false},
        {"", "<hr>", false},
        {"<div>", "</div>", true},
        {"<ul><li>z<li>", "</ul>", true},
        {"<table><tr><td>z<td>", "</table>", true},
        {"<pre>K</pre><div translate=no>K<div translate=yes>", "</div>K</div>", true},
    };
    for (size_t count = 1 + random_below(&trial->random, 3); count > 0; count--) {
        const size_t kind = random_below(&trial->random, COUNT_OF(blocks));
        buffer_append_text(&trial->source, blocks[kind].start);
        if (depth > 0 && blocks[kind].holds_blocks)
            add_blocks(trial, depth - 1);
        else
            add_words(trial, 3);
        buffer_append_text(&trial->source, blocks[kind].end);
    }
}

/* The end of the piece, or the pair, that starts at `at`. */
static size_t item_end(const Inline *pieces, size_t at, bool *has_point)
{
    size_t depth = 0;
    do {
        depth += pieces[at].kind == INLINE_OPEN;
        depth -= pieces[at].kind == INLINE_CLOSE;
        *has_point |= pieces[at++].kind == INLINE_POINT;
    } while (depth > 0);
    return at;
}

/* Swaps neighbours. In a sloppy page a point may be a lone tag, so nothing passes one. */
static void reorder(Trial *trial, Inline *pieces, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        if (pieces[at].kind == INLINE_CLOSE || one_in(trial, 2))
            continue;
        bool has_point[2] = {false, false};
        const size_t middle = item_end(pieces, at, &has_point[0]);
        if (middle == count || pieces[middle].kind == INLINE_CLOSE)
            continue;
        const size_t end = item_end(pieces, middle, &has_point[1]);
        if (has_point[0] + has_point[1] > !trial->is_sloppy)
            continue;
        for (size_t turn = at; turn < middle; turn++) {
            const Inline first = pieces[at];
            memmove(&pieces[at], &pieces[at + 1], (end - at - 1) * sizeof *pieces);
            pieces[end - 1] = first;
        }
    }
}

static Replacement replace(Trial *trial, Passage *passage, Arena *arena)
{
    reorder(trial, passage->pieces, passage->count);
    for (Inline *piece = passage->pieces; piece < passage->pieces + passage->count; piece++) {
        if (piece->kind != INLINE_TEXT)
            continue;
        const size_t start = trial->given.size;
        hostile_text(piece->text, &trial->random, &trial->given);
        const size_t size = trial->given.size - start;
        Error err;
        piece->text = (Span){arena_copy(arena, trial->given.data + start, size, &err), size};
    }
    return (Replacement){.pieces = passage->pieces, .count = passage->count};
}

typedef struct {
    uint64_t tree; /* a sum over the paths to all elements and kept letters, so blind to order */
    Buffer text;   /* the rest, without white space */
} View;

static uint64_t hashed(uint64_t hash, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = random_next(&(Random){hash + (unsigned char)data[i]});
    return hash;
}

static void add_text(View *view, const char *text, uint64_t path)
{
    for (; *text; text++) {
        if (*text == 'K')
            view->tree += hashed(path, text, 1);
        else if (!strchr(" \t\n", *text))
            buffer_append(&view->text, text, 1);
    }
}

static void add_node(View *view, const GumboNode *node, uint64_t path)
{
    if (node->type == GUMBO_NODE_TEXT)
        add_text(view, node->v.text.text, path);
    if (node->type != GUMBO_NODE_ELEMENT)
        return;
    const GumboElement *element = &node->v.element;
    path = hashed(path, element->original_tag.data, element->original_tag.length) + element->tag;
    view->tree += path;
    for (unsigned i = 0; i < element->children.length; i++)
        add_node(view, element->children.data[i], path);
}

static View view_of(const Buffer *page)
{
    View view = {0};
    GumboOutput *output = gumbo_parse(buffer_text(page));
    add_node(&view, output->root, 0);
    gumbo_destroy_output(&kGumboDefaultOptions, output);
    return view;
}

static void compare(const Trial *trial, const Buffer *out)
{
    View before = view_of(&trial->source);
    View after = view_of(out);
    View given = {0};
    add_text(&given, buffer_text(&trial->given), 0);
    require(before.tree == after.tree &&
                strcmp(buffer_text(&after.text), buffer_text(&given.text)) == 0,
            "%s\nbecame\n%s", buffer_text(&trial->source), buffer_text(out));
    buffer_free(&before.text);
    buffer_free(&after.text);
    buffer_free(&given.text);
}

static void run_trial(Trial trial)
{
    buffer_append_text(&trial.source, "<!DOCTYPE html><title>z</title><body>");
    add_blocks(&trial, 2);
    Document document = {.format = &format_html, .source = span_of(buffer_text(&trial.source))};
    Error err;
    assert_ok(format_html.read(&document, &err), err);
    Replacement *replacements =
        arena_alloc(&document.arena, document.count, sizeof *replacements, &err);
    Buffer out = {0};
    assert_ok(replacements && format_html.write(&document, replacements, &out, &err), err);
    assert_string_equal(buffer_text(&out), buffer_text(&trial.source));
    buffer_resize(&out, 0);

    for (size_t i = 0; i < document.count; i++)
        replacements[i] = replace(&trial, &document.passages[i], &document.arena);
    assert_ok(format_html.write(&document, replacements, &out, &err), err);
    compare(&trial, &out);
    buffer_free(&out);
    buffer_free(&trial.source);
    buffer_free(&trial.given);
    document_free(&document);
}

static void pages_keep_their_tree_and_take_any_text(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++)
        run_trial((Trial){.random = {seed}});
}

static void so_do_sloppy_pages(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++)
        run_trial((Trial){.random = {seed}, .is_sloppy = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_keep_their_tree_and_take_any_text),
        cmocka_unit_test(so_do_sloppy_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
