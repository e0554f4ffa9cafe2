#include "engine/base/buffer.h"
#include "engine/documents/glossary_file.h"
#include "tests/support/testing.h"

static void assert_glossary(Span bytes, const char *expected)
{
    cJSON *glossary;
    Error err;
    assert_ok(glossary_file_read(bytes, &glossary, &err), err);
    char *text = cJSON_PrintUnformatted(glossary);
    assert_string_equal(text, expected);
    cJSON_free(text);
    cJSON_Delete(glossary);
}

static void every_way_of_saving_gives_the_same_terms(void **state)
{
    (void)state;
    static const char *const files[] = {
        "oil,Öl\n\"yes, sir\",jawohl",
        "\xEF\xBB\xBFSource,Target\r\noil,Öl\r\n\r\n,\r\n\"yes, sir\",\"jawohl\"\r\n",
        "target;source\nÖl;oil\njawohl;yes, sir\n",
        "en-US;de\roil;Öl\ryes, sir;jawohl\r",
        "\nEnglish\tDeutsch\tnotes\n oil \t Öl\ta, b; c\nyes, sir\tjawohl\t\"two\nlines\"\n",
        "sep=;\nsource term;target_term\noil;Öl;\noil;Öl;\nyes, sir;jawohl;\n",
        "oil, \"Öl\" ,a;b\n\"yes, sir\",jawohl\xC2\xA0\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_glossary(span_of(files[i]), "{\"oil\":\"Öl\",\"yes, sir\":\"jawohl\"}");
    assert_glossary((Span){"\xFF\xFEo\0\t\0\xD6\0\r\0\n\0", 12}, "{\"o\":\"Ö\"}");
    assert_glossary((Span){"\xFE\xFF\0o\0\t\0\xD6", 8}, "{\"o\":\"Ö\"}");
}

static void a_first_row_of_terms_is_no_header(void **state)
{
    (void)state;
    assert_glossary(span_of("source,Quelle"), "{\"source\":\"Quelle\"}");
    assert_glossary(span_of("German,Deutsch"), "{\"German\":\"Deutsch\"}");
    assert_glossary(span_of("5\" disk,Diskette"), "{\"5\\\" disk\":\"Diskette\"}");
}

static void faults_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a,b\r\n\r\nc\r\n", "line 3: 'c' is alone"},
        {"a;b\n;d", "line 2: 'd' is alone"},
        {"a,b,\"x\ny\"\nc,d\n\na,e\n", "line 5: 'a' is 'e' here, but 'b' on line 1"},
        {"a,b\nc,\"d\ne,f\n", "line 2: a quotation mark"},
        {"a,b\n\"c,d\n\"e\",f\n", "line 2: a term runs over lines"},
        {"a,b\noil,\xD6l\n", "line 2 is not UTF-8"},
        {"en,de\n", "no terms"},
        {"", "no terms"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cJSON *glossary;
        Error err;
        assert_refused(glossary_file_read(span_of(cases[i][0]), &glossary, &err), err, ERR_INVALID,
                       cases[i][1]);
    }
}

static void quoted_terms_may_hold_anything(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        Random random = {seed};
        const char delimiter = ",;\t"[seed % 3];
        Buffer file = {0};
        cJSON *expected = cJSON_CreateObject(), *glossary;
        for (char row = 'a', last = (char)('a' + random_below(&random, 6)); row <= last; row++) {
            char terms[2][6] = {{row, 0, 0, 0, 'x'}, {row, 0, 0, 0, 'y'}};
            for (size_t column = 0; column < 2; column++) {
                buffer_append_text(&file, "\"");
                for (size_t at = 0; at < 5; at++) {
                    char *byte = &terms[column][at];
                    if (!*byte)
                        *byte = ",;\t\" k"[random_below(&random, 6)];
                    buffer_append(&file, *byte == '"' ? "\"\"" : byte, *byte == '"' ? 2 : 1);
                }
                buffer_printf(&file, "\"%c", column == 0 ? delimiter : '\n');
            }
            cJSON_AddStringToObject(expected, terms[0], terms[1]);
        }
        Error err;
        assert_ok(glossary_file_read(span_of(file.data), &glossary, &err), err);
        require(cJSON_Compare(glossary, expected, true), "misread: %s", file.data);
        cJSON_Delete(glossary);
        cJSON_Delete(expected);
        buffer_free(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_same_terms),
        cmocka_unit_test(a_first_row_of_terms_is_no_header),
        cmocka_unit_test(faults_are_refused_with_their_line),
        cmocka_unit_test(quoted_terms_may_hold_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
