#include "engine/documents/formats.h"
#include "engine/documents/gettext/entries.h"
#include "engine/documents/gettext/plurals.h"
#include "tests/support/scripted_translation.h"
#include "tests/support/testing.h"

#define HEADER(language, charset, forms)                                                           \
    "msgid \"\"\nmsgstr \"\"\n\"Language: " language "\\n\"\n"                                     \
    "\"Content-Type: text/plain; charset=" charset "\\n\"\n\"Plural-Forms: " forms "\\n\"\n\n"
#define TWO_FORMS "nplurals=2; plural=(n != 1);"
#define GERMAN HEADER("de", "UTF-8", TWO_FORMS)
#define TEMPLATE HEADER("", "CHARSET", "nplurals=INTEGER; plural=EXPRESSION;")
#define ENTRY(id, text) "msgid \"" id "\"\nmsgstr \"" text "\"\n\n"
#define FILES "#, c-format\nmsgid \"One file\"\nmsgid_plural \"%d files\"\n"
#define NO_FORMS "msgstr[0] \"\"\nmsgstr[1] \"\"\n"

/* The msgstr that one entry gets. */
static void assert_message(const char *flags, const char *id, const char *lines,
                           const char *expected)
{
    Buffer source = {0}, out = {0};
    Arena arena = {0};
    PoEntry *entries;
    Error err;
    buffer_printf(&source, GERMAN "#, %s\nmsgid ", flags);
    po_write_strings(span_of(id), span_of("\n"), &source);
    buffer_append_text(&source, "\nmsgstr \"\"\n");
    assert_ok(translate_by_script(&format_po, "de", source.data, lines, &out, &err), err);
    assert_ok(po_read_entries(span_of(out.data), &arena, &entries, &err), err);
    assert_string_equal(entries->next->forms[0].text.data, expected);
    arena_free(&arena);
    buffer_free(&source);
    buffer_free(&out);
}

static void only_empty_translations_are_filled(void **state)
{
    (void)state;
#define KEPT                                                                                       \
    GERMAN ENTRY("Yes", "Ja") "#, fuzzy\n" ENTRY("No", "") ENTRY("%s: %d", "")                     \
        ENTRY("translator-credits", "") "#, fuzzy\n#~ msgid \"Old\"\n#~ msgstr \"\"\n\n"           \
                                        "# A note\n#: a.c:1\nmsgctxt \"menu\"\n"
    const char *source = KEPT "msgid \"\"\n\"Say \\\"\"\n  \"h\\151\\\"\"\nmsgstr \"\"\n\"\"";
    assert_passages(&format_po, source, "Say \"hi\"\n");
    assert_translation(&format_po, source, "Sag \"\\\"\n",
                       KEPT
                       "msgid \"\"\n\"Say \\\"\"\n  \"h\\151\\\"\"\nmsgstr \"Sag \\\"\\\\\\\"\"");
}

static void partial_translations_are_fuzzy(void **state)
{
    (void)state;
    assert_translation(&format_po,
                       GERMAN ENTRY("Aa", "") "#| msgid \"B\"\n" ENTRY(
                           "Bb", "") "#, c-format\n" ENTRY("Cc\\tDd", ""),
                       "\n~Xx\nYy\n~\n",
                       GERMAN ENTRY("Aa", "") "#, fuzzy\n#| msgid \"B\"\n" ENTRY(
                           "Bb", "Xx") "#, fuzzy, c-format\n" ENTRY("Cc\\tDd", "Yy\\tDd"));
}

static void a_line_with_nothing_to_translate_is_not_partial(void **state)
{
    (void)state;
    assert_translation(&format_po, GERMAN ENTRY("See\\twww.example.org", ""), "Siehe\n\n",
                       GERMAN ENTRY("See\\twww.example.org", "Siehe\\twww.example.org"));
}

static void a_template_gets_the_header_that_it_needs(void **state)
{
    (void)state;
    assert_translation(&format_po, TEMPLATE FILES NO_FORMS, "Eine Datei\n%d Dateien\n",
                       GERMAN FILES "msgstr[0] \"Eine Datei\"\nmsgstr[1] \"%d Dateien\"\n");
    assert_translation(&format_po, TEMPLATE FILES NO_FORMS, "", TEMPLATE FILES NO_FORMS);
    assert_translation(&format_po, HEADER("de", "ISO-8859-1", TWO_FORMS) ENTRY("Oil", ""), "Öl\n",
                       GERMAN ENTRY("Oil", "Öl"));
    assert_translation(
        &format_po, "\xEF\xBB\xBFmsgid \"Oil\"\r\nmsgstr \"\"\r\n", "Öl\n",
        "\xEF\xBB\xBFmsgid \"\"\r\nmsgstr \"\"\r\n"
        "\"Content-Type: text/plain; charset=UTF-8\\n\"\r\n\"Language: de\\n\"\r\n\r\n"
        "msgid \"Oil\"\r\nmsgstr \"Öl\"\r\n");
}

static void assert_forms(const char *language, const char *source, const char *expected)
{
    Buffer out = {0};
    Error err;
    assert_ok(translate_by_script(&format_po, language, source, "one\n%d many\n", &out, &err), err);
    assert_string_equal(strstr(out.data, "msgstr[0]"), expected);
    buffer_free(&out);
}

static void plural_forms_follow_the_rule(void **state)
{
    (void)state;
    assert_forms("ja", TEMPLATE FILES NO_FORMS, "msgstr[0] \"%d many\"\n");
    assert_forms("pl", TEMPLATE FILES NO_FORMS,
                 "msgstr[0] \"one\"\nmsgstr[1] \"%d many\"\nmsgstr[2] \"%d many\"\n");
    /* Russian's first form is also for 21, so it needs the number. */
    assert_forms("ru", TEMPLATE FILES NO_FORMS,
                 "msgstr[0] \"%d many\"\nmsgstr[1] \"%d many\"\nmsgstr[2] \"%d many\"\n");
    assert_forms("de", HEADER("de", "UTF-8", "nplurals=2; plural=n == 1 ? 1 : 0") FILES NO_FORMS,
                 "msgstr[0] \"%d many\"\nmsgstr[1] \"one\"\n");
    assert_forms("de", GERMAN FILES "msgstr[0] \"mine\"\nmsgstr[1] \"\"\n",
                 "msgstr[0] \"mine\"\nmsgstr[1] \"%d many\"\n");
    Plurals plurals;
    assert_true(plurals_read(span_of(plurals_of_language("AR-eg")), &plurals));
    assert_int_equal(plurals.count, 6);
    assert_int_equal(plurals.singular, 1);
    assert_false(plurals_read(span_of("nplurals=2; plural=n;"), &plurals));
    assert_false(plurals_read(span_of("nplurals=2; plural=(n > 1;"), &plurals));
}

static void layout_comes_through(void **state)
{
    (void)state;
    assert_message("", "\n  Name:\tSize \n\n", "Name:\nGröße\n", "\n  Name:\tGröße \n\n");
    assert_message("",
                   "  -a, --all    list each entry that starts\n               with a dot\n"
                   "  add   Add files\n",
                   "jeden der Einträge auflisten, die mit einem Punkt beginnen\nDazu\n",
                   "  -a, --all    jeden der Einträge auflisten, die mit einem\n"
                   "               Punkt beginnen\n  add   Dazu\n");
    assert_message("", "Done", " \tFertig\r\4 \n", "Fertig");
}

static void a_synopsis_stays_as_it_is_typed(void **state)
{
    (void)state;
    static const char *const synopses[] = {"tool branch [<options>] (-c | -C) <name>",
                                           "tool notes merge --abort [-q] [-v]",
                                           "tool remote [-v | --verbose] show <name>"};
    for (size_t i = 0; i < COUNT_OF(synopses); i++)
        assert_message("", synopses[i], "", synopses[i]);
    assert_message("", "tool add [<file>]\n\nAdd it", "Dazu\n", "tool add [<file>]\n\nDazu");
    assert_passages(&format_po,
                    ENTRY("use [<tag>] in place", "") ENTRY("copy <a> to <b>", "")
                        ENTRY("Try it [<now>]", ""),
                    "use [@] in place\ncopy @ to @\nTry it [@]\n");
}

static void accelerators_come_through(void **state)
{
    (void)state;
    assert_passages(&format_po,
                    ENTRY("_File", "") ENTRY("E&xit", "") ENTRY("Use fo_nt", "")
                        ENTRY("Set LC_ALL", "") ENTRY("pg_dump failed", "") ENTRY("Ask AT&T", ""),
                    "File\nExit\nUse font\nSet LC_ALL\npg_dump failed\nAsk AT&T\n");
    assert_message("", "Save _As…", "Speichern als…\n", "Speichern _als…");
    assert_message("c-format", "&Send %s", "%s & mehr\n", "%s && &mehr");
    assert_message("", "_File", "文件\n", "文件(_F)");
}

static void tags_come_through(void **state)
{
    (void)state;
    assert_passages(&format_po,
                    ENTRY("<p>A <a href='x'>cat</a> &amp; I</p><p>Use</p>", "")
                        ENTRY("Read <file> now", ""),
                    "A [cat] & I\nUse\nRead @ now\n");
    assert_message("", "<big>A <b>red</b> car</big>", "Ein [rotes] <Auto> &\n",
                   "<big>Ein <b>rotes</b> &lt;Auto&gt; &amp;</big>");
}

static void format_strings_keep_their_arguments(void **state)
{
    (void)state;
    assert_message("c-format", "Got %d%% of %s", "%d%% von %s, 5 % oder %n%\n",
                   "%d%% von %s, 5 %% oder %%n%%");
    assert_message("c-format", "Got %d of %s", "%s hat %d\n", "");
    assert_message("c-format", "Got %d of %s", "Nur %d\n", "");
    assert_message("c-format", "Got %1$d of %2$s", "%2$s hat %1$d\n", "%2$s hat %1$d");
    assert_message("c-format", "Got %<PRIu64> bytes", "@ Bytes\n", "%<PRIu64> Bytes");
    assert_message("no-c-format", "All of it", "100 %\n", "100 %");
    assert_message("python-format", "%(a)s in %(b)d", "%(b)d %(c)s %(a)s\n", "%(b)d %%(c)s %(a)s");
    assert_message("python-brace-format", "{a} in {b:>3}", "{b:>3} {c} {a} {\n",
                   "{b:>3} {{c}} {a} {{");
    assert_message("java-format", "The object {0}", "L'objet {0}\n", "L''objet {0}");
    assert_message("qt-format", "Page %1", "Seite %1 %2\n", "");
}

static bool refuses_text(const char *text)
{
    Document document = {.format = &format_po,
                         .source = span_of(GERMAN "#, c-format\n" ENTRY("Got %d of %s", ""))};
    const Inline piece = {.kind = INLINE_TEXT, .text = span_of(text)};
    bool refuses = false;
    Error err;
    assert_ok(
        format_po.read(&document, &err) &&
            format_po.check(document.passages, &(Replacement){&piece, 1, false}, &refuses, &err),
        err);
    document_free(&document);
    return refuses;
}

static void text_that_is_left_out_is_told_of(void **state)
{
    (void)state;
    assert_false(refuses_text("%d von %s, 5 %"));
    assert_true(refuses_text("%s hat %d"));
    assert_true(refuses_text("Nur %d"));
    assert_true(refuses_text(" "));
}

static void faults_are_refused_with_their_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"de", "Hello", "line 1: expected msgid"},
        {"de", "msgid \"a\"\r\n\r\nmsgid \"b\"", "line 3: expected msgstr"},
        {"de", "msgid \"a\nmsgstr \"\"", "line 1: a string lacks"},
        {"de", "msgid \"\"\nmsgstr \"\\q\"", "line 2: a backslash"},
        {"de", FILES "msgstr[1] \"\"", "line 4: expected msgstr[0]"},
        {"de", HEADER("de", "ISO-8859-1", TWO_FORMS) ENTRY("Oil", "\\326l"), "ISO-8859-1"},
        {"fr", GERMAN, "'Language: de', but the target is 'fr'"},
        {"tlh", TEMPLATE FILES NO_FORMS, "Plural-Forms"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer out = {0};
        Error err;
        assert_refused(translate_by_script(&format_po, cases[i][0], cases[i][1], "", &out, &err),
                       err, ERR_INVALID, cases[i][2]);
    }
}

static void generate_catalogue(Random *random, Buffer *out)
{
    static const char *const words[] = {
        "file ", "Open ",  "%s ",        "%d ",  "%% ",  "\\n",
        "\\t",   "  -x  ", "<b>it</b> ", "\\\"", "Öl. ", "_Go ",
    };
    buffer_append_text(out, TEMPLATE);
    for (size_t entry = random_below(random, 8); entry > 0; entry--) {
        buffer_printf(out, "#, c-format\nmsgctxt \"%zu\"\nmsgid \"", entry);
        for (size_t count = 1 + random_below(random, 12); count > 0; count--)
            buffer_append_text(out, words[random_below(random, COUNT_OF(words))]);
        buffer_append_text(out, "\"\nmsgstr \"\"\n\n");
    }
}

/* What printf would take, and the line breaks at the ends. */
static void outline_message(Span text, Buffer *out)
{
    buffer_printf(out, "%d%d", text.data[0] == '\n', text.data[text.size - 1] == '\n');
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] == '%' && text.data[++at] != '%')
            buffer_printf(out, "%%%c", text.data[at]);
    }
}

static void any_new_text_keeps_the_structure(void **state)
{
    (void)state;
    static const char *const extras[] = {"%", "%n", "\"\nmsgid \"", "\\", "\n", "#, fuzzy", NULL};
    size_t filled = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        Random random = {seed};
        Buffer source = {0}, result = {0}, before = {0}, after = {0};
        Arena arena = {0};
        PoEntry *old, *new;
        Error err;
        generate_catalogue(&random, &source);
        assert_translation(&format_po, source.data, "", source.data);
        scramble_document(&format_po, source.data, extras, &random, &result);
        assert_ok(po_read_entries(span_of(source.data), &arena, &old, &err), err);
        assert_ok(po_read_entries(span_of(result.data), &arena, &new, &err), err);
        for (old = old->next, new = new->next; old; old = old->next, new = new->next) {
            require(new &&span_equals(new->id.source, old->id.source), "%s", result.data);
            if (new->forms[0].text.size == 0)
                continue;
            outline_message(old->id.text, &before);
            outline_message(new->forms[0].text, &after);
            filled++;
        }
        assert_null(new);
        assert_string_equal(buffer_text(&after), buffer_text(&before));
        arena_free(&arena);
        buffer_free(&source);
        buffer_free(&result);
        buffer_free(&before);
        buffer_free(&after);
    }
    assert_true(filled > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_empty_translations_are_filled),
        cmocka_unit_test(partial_translations_are_fuzzy),
        cmocka_unit_test(a_line_with_nothing_to_translate_is_not_partial),
        cmocka_unit_test(a_template_gets_the_header_that_it_needs),
        cmocka_unit_test(plural_forms_follow_the_rule),
        cmocka_unit_test(layout_comes_through),
        cmocka_unit_test(a_synopsis_stays_as_it_is_typed),
        cmocka_unit_test(accelerators_come_through),
        cmocka_unit_test(tags_come_through),
        cmocka_unit_test(format_strings_keep_their_arguments),
        cmocka_unit_test(text_that_is_left_out_is_told_of),
        cmocka_unit_test(faults_are_refused_with_their_cause),
        cmocka_unit_test(any_new_text_keeps_the_structure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
