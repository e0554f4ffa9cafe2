/* In these cases, # stands for the mark of an output's unknown token. The tiny vocabulary
 * has few capitals and digits. */
#include "engine/text/tokenizer/unknown_text.h"

#include "tests/support/testing.h"

static const struct {
    const char *input, *output, *expected;
} cases[] = {
    {"Ms. Havlíček is in Łodź.", "In #od# ist Frau Havl#ek.", "In Łodź ist Frau Havlíček."},
    {"Ms. Mařak is here.", "Das ist Ma#aks Haus.", "Das ist Mařaks Haus."},
    {"Ms. Mar\u030Cak is here.", "Ma#ak", "Mařak"},
    {"It must be < 5.", "Es muss # 5 sein.", "Es muss < 5 sein."},
    {"Take 5 µg.", "Nimm 5 #g.", "Nimm 5 µg."},
    {"It is ¥55 or ₩22.", "Es sind 22 # oder 55 #.", "Es sind 22 ₩ oder 55 ¥."},
    {"Mix ½ more.", "Noch # mehr.", "Noch ½ mehr."},
    {"Hello {name}!", "Hallo #Name#!", "Hallo {Name}!"},
    {"open it! 😊🎉", "#ffnen Sie es! #", "#ffnen Sie es! 😊🎉"},
    {"at noon 😊", "# midi #", "# midi 😊"},
    {"open the {file}", "#ffnen Sie die Datei", "#ffnen Sie die Datei"},
    {"It is good 😊 and fine 🎉 now", "Es ist gut # und fein # jetzt",
     "Es ist gut # und fein # jetzt"},
    {"It is <unk> or < 5.", "Es ist # oder # 5.", "Es ist # oder # 5."},
    {"The house.", "Das #.", "Das #."},
};

static Buffer with_marks(const char *text)
{
    Buffer marked = {0};
    for (; *text; text++) {
        if (*text == '#')
            buffer_append_text(&marked, REPLACEMENT_CHAR);
        else
            buffer_append(&marked, text, 1);
    }
    return marked;
}

static void check_in_pieces(const UnknownTexts *texts, Span output, size_t chars,
                            const char *expected)
{
    UnknownFiller filler = {.texts = texts};
    Buffer text = {0};
    for (size_t at = 0, end = 0; at < output.size; at = end) {
        for (size_t i = 0; i < chars && end < output.size; i++)
            end = char_end(output, end);
        const size_t from = text.size;
        buffer_append(&text, output.data + at, end - at);
        unknown_filler_pass(&filler, &text, from, end == output.size, NULL, NULL);
    }
    assert_string_equal(buffer_text(&text), expected);
    unknown_filler_free(&filler);
    buffer_free(&text);
}

static void marks_become_the_input_only_where_that_can_be_told(void **state)
{
    (void)state;
    Error err;
    Tokenizer *tokenizer;
    assert_ok(tokenizer_open("tests/fixtures/checkpoints/t5", "t5", &tokenizer, &err), err);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Span input = span_of(cases[i].input);
        TokenList ids = {0};
        Arena arena = {0};
        const UnknownTexts *texts;
        assert_ok(tokenizer_encode(tokenizer, input.data, input.size, &(EncodeOptions){0}, &ids,
                                   NULL, &err),
                  err);
        assert_ok(unknown_texts_find(tokenizer, input, &ids, false, &arena, &texts, &err), err);
        Buffer output = with_marks(cases[i].output), expected = with_marks(cases[i].expected);
        for (size_t chars = 1; chars < 100; chars *= 3)
            check_in_pieces(texts, (Span){output.data, output.size}, chars, expected.data);
        buffer_free(&output);
        buffer_free(&expected);
        arena_free(&arena);
        token_list_free(&ids);
    }
    tokenizer_close(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_become_the_input_only_where_that_can_be_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
