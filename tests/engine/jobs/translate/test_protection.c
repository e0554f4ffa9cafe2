/* What a model is shown of a sentence, and what is made of the text that it writes. */
#include "engine/jobs/translate/wording/mask.h"
#include "engine/jobs/translate/wording/protect.h"
#include "tests/support/testing.h"

typedef struct {
    Arena arena;
    Protector protector;
    Wording wording;
    Mask mask;
} Masked;

static Masked masked(const char *text, const char *glossary)
{
    Error err;
    Masked made = {0};
    Buffer atoms = {0};
    cJSON *terms = cJSON_Parse(glossary);
    assert_ok(terms_read(&made.protector.terms, terms, &made.arena, &err), err);
    cJSON_Delete(terms);
    assert_ok(protect_text(&made.protector, span_of(text), &atoms, &err), err);
    assert_ok(wording_finish(&atoms, &made.arena, &made.wording, &err), err);
    assert_ok(mask_make(made.wording, &(MaskOptions){.arena = &made.arena}, &made.mask, &err), err);
    return made;
}

static void masked_free(Masked *made)
{
    protector_free(&made->protector);
    arena_free(&made->arena);
}

static void assert_shown(const char *text, const char *glossary, const char *expected)
{
    Masked made = masked(text, glossary);
    assert_string_equal(made.mask.text.data, expected);
    masked_free(&made);
}

static void code_and_addresses_are_hidden_whole(void **state)
{
    (void)state;
    // clang-format off
    static const char *const spans[] = {
        "%s", "%-10.3lf", "%2$s", "%*d", "%.*s", "% d", "%(name)s", "%%", "%1", "%<PRIu64>", "%PATH%",
        "{}", "{0:.2f}", "{{name}}", "{n, plural, one {# file} other {# files}}", "${x}", "$HOME",
        "$(pwd)", "https://example.org/a_(b)?lang=en&x=1#top", "www.example.org", "bob@example.org",
        "/etc/apt/sources.list", "~/.bashrc", "../src", "src/main.c", "C:\\Users\\me", ".profile",
        "--dry-run", "--color=auto", "-n", "max_length", "getValue", "main()", "std::vector",
        "1.2.3", "`make test`", "</s>", "<extra_id_0>", "<|im_end|>", "[MASK]", "__de__", "eng_Latn",
        ">>de<<", "&amp;", "X1", "%s:%d"};
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        Buffer text = {0};
        buffer_printf(&text, "Use %s, or else (%s).", spans[i], spans[i]);
        Masked made = masked(text.data, NULL);
        require(!strcmp(made.mask.text.data, "Use X1, or else (X2)."), "%s is shown as %s",
                spans[i], made.mask.text.data);
        masked_free(&made);
        buffer_free(&text);
    }
}

static void prose_is_not_hidden(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "It is 50% off, or 5 % a year.", "Read and/or write, e.g. at 3.5 km/h.",
        "A well-known rule - or is it?", "It costs $12.50 in the U.S. today.",
        "Don't say 'no' to JavaScript."};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_shown(texts[i], NULL, texts[i]);
}

static void bullets_capitals_and_wrapping_are_not_shown(void **state)
{
    (void)state;
    assert_shown("a. Red\n  car:", NULL, "Red car");
    assert_shown("MAY I OPEN A %s DOOR?", NULL, "May I open a X1 door?");
    assert_shown("GNU", NULL, "GNU");
    assert_shown("Trans\u00ADla\u00ADtion", NULL, "Translation");
}

static void terms_are_whole_words_in_any_case_and_longest_first(void **state)
{
    (void)state;
    const char *glossary = "{\"user\": \"a\", \"User Guide\": \"b\", \"café\": \"c\"}";
    assert_shown("The USER and users read the user\nguide now", glossary,
                 "The X1 and users read the X2 now");
    assert_shown("At a CAFE\u0301 or superuser", glossary, "At a X1 or superuser");

    Masked made = masked("See /home/user/x and user guide", glossary);
    assert_int_equal(made.mask.slots[0].atoms.atoms[0].kind, ATOM_KEPT);
    const Atom term = made.mask.slots[1].atoms.atoms[0];
    assert_string_equal(made.protector.terms.targets[term.id].data, "b");
    masked_free(&made);
}

static void assert_restored(const char *source, const char *written, Fault fault,
                            const char *expected)
{
    Error err;
    Masked made = masked(source, NULL);
    Anchor anchors[4];
    assert_int_equal(mask_find_stand_ins(&made.mask, span_of(written), anchors), fault);
    if (!fault) {
        const SentencePair pair = {.source.text = made.mask.text,
                                   .target.text = span_of(written),
                                   .anchors = anchors,
                                   .anchor_count = made.mask.slot_count};
        Wording result;
        assert_ok(mask_restore(&made.mask, &pair, &made.arena, &result, &err), err);
        Buffer text = {0};
        for (size_t i = 0; i < result.count; i++)
            buffer_append(&text, result.atoms[i].text.data, result.atoms[i].text.size);
        assert_string_equal(text.data, expected);
        buffer_free(&text);
    }
    masked_free(&made);
}

static void spans_come_back_where_the_model_put_them(void **state)
{
    (void)state;
    assert_restored("Copy {a} to {b}", "Nach X2 X1 kopieren", FAULT_NONE, "Nach {b} {a} kopieren");
    assert_restored("Copy %1$s to %2$s", "X2 aus X1", FAULT_NONE, "%2$s aus %1$s");
    assert_restored("- Found %d file%s:", "X1 Datei X2", FAULT_NONE, "- %d Datei%s:");
    assert_restored("CLOSE {it} NOW", "Schließe X1", FAULT_NONE, "SCHLIESSE {it}");
    assert_restored("The http://a.org page", "Die X1-Seite", FAULT_NONE, "Die http://a.org Seite");
}

static void lost_repeated_and_swapped_spans_are_faults(void **state)
{
    (void)state;
    assert_restored("Copy {a} to {b}", "Kopiere X1", FAULT_SPAN, NULL);
    assert_restored("Copy {a} to {b}", "X1 nach X2 X2", FAULT_SPAN, NULL);
    assert_restored("Copy {a} to {b}", "X1 nach X22", FAULT_SPAN, NULL);
    assert_restored("Copy %s to %d", "X2 aus X1", FAULT_ORDER, NULL);
    assert_restored("Copy {} to {}", "X2 aus X1", FAULT_ORDER, NULL);
}

static void lengths_copies_and_loops_are_faults(void **state)
{
    (void)state;
    const Span source = span_of("The cat sat on the mat, and the dog slept.");
    assert_int_equal(fault_in_text(source, span_of("Die Katze saß, der Hund schlief."), true), 0);
    assert_int_equal(fault_in_text(source, span_of("猫坐在垫子上，狗睡了。"), true), 0);
    assert_int_equal(fault_in_text(source, span_of("Die Katze saß da."), true), FAULT_SHORT);
    assert_int_equal(fault_in_text(source, span_of("Katze."), false), FAULT_SHORT);
    assert_int_equal(fault_in_text(source, source, false), FAULT_COPIED);
    assert_int_equal(fault_in_text(span_of("Yes."), source, false), FAULT_LONG);
    assert_int_equal(fault_in_text(span_of("Anna Berg"), span_of("Anna Berg"), true), 0);

    assert_true(loses_number(span_of("In 2019 and 2024"), span_of("Im Jahr 2019")));
    assert_false(loses_number(span_of("3 of 10000"), span_of("drei von 10.000")));

    Token varied[] = {1, 2, 3, 4, 5, 6, 7, 8}, looping[] = {1, 2, 1, 2, 1, 2, 1, 2};
    assert_true(has_loop(&(TokenList){.ids = varied, .count = 8}, looping, 8));
    assert_false(has_loop(&(TokenList){.ids = looping, .count = 8}, looping, 8));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_and_addresses_are_hidden_whole),
        cmocka_unit_test(prose_is_not_hidden),
        cmocka_unit_test(bullets_capitals_and_wrapping_are_not_shown),
        cmocka_unit_test(terms_are_whole_words_in_any_case_and_longest_first),
        cmocka_unit_test(spans_come_back_where_the_model_put_them),
        cmocka_unit_test(lost_repeated_and_swapped_spans_are_faults),
        cmocka_unit_test(lengths_copies_and_loops_are_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
