#include "engine/base/json.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

static void what_cjson_would_misread_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" \r\n", "empty"},
        {"{\"a\": 1}\n x", "line 2, column 2: text follows"},
        {"{\"a\": \"\xC3\"}", "column 8: this is not UTF-8"},
        {"[\"a\\u0000b\"]", "column 4"},
        {"[\"a\\u00zz\"]", "four hex digits"},
        {"[\"a\\ud83d\"]", "column 4: this escape is unknown, or half of a surrogate pair"},
        {"[1,\n2,,3]", "line 2, column 3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        assert_refused(json_parse(cases[i][0], strlen(cases[i][0]), &err), err, ERR_INVALID,
                       cases[i][1]);
    }
}

static void an_escaped_backslash_starts_no_escape(void **state)
{
    (void)state;
    static const char text[] = "\xEF\xBB\xBF\"c:\\\\users\"\r\n";
    Error err;
    cJSON *root = json_parse(text, strlen(text), &err);
    assert_ok(root, err);
    assert_string_equal(root->valuestring, "c:\\users");
    cJSON_Delete(root);
}

static void a_python_file_reads_as_python_reads_it(void **state)
{
    (void)state;
    static const char text[] =
        "{\"a\": 1, \"in\": [{\"b\": 1, \"b\": null}], \"a\": -Infinity, \"c\": NaN,"
        "\"kept\": \"\\\"NaN \\\\u0000\\\\\", \"nul\": \"x\\u0000\\u0000y\"}";
    Error err;
    const Path path = scratch_write(scratch_folder().text, "a.json", text, strlen(text));
    assert_refused(json_read_file(path.text, &err), err, ERR_INVALID, "a.json");
    cJSON *root = json_read_python_file(path.text, &err);
    assert_ok(root, err);
    assert_int_equal(cJSON_GetArraySize(root), 5);
    assert_true(json_get(root, "a")->valuedouble < -1e308);
    assert_null(json_get(json_get(root, "in")->child, "b"));
    assert_string_equal(json_get(root, "kept")->valuestring, "\"NaN \\u0000\\");
    char *nul = json_get(root, "nul")->valuestring;
    assert_int_equal(json_restore_nuls(nul), 4);
    assert_memory_equal(nul, "x\0\0y", 5);
    cJSON_Delete(root);
}

static void a_message_is_always_utf8(void **state)
{
    (void)state;
    Error err;
    error_format(&err, ERR_INVALID, "%s", "a\xFF\xC3\xA9");
    error_format_prefix(&err, "%.2s", "b\xC3\xA9");
    assert_string_equal(err.message, "b?: a?\xC3\xA9");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_cjson_would_misread_is_refused),
        cmocka_unit_test(an_escaped_backslash_starts_no_escape),
        cmocka_unit_test(a_python_file_reads_as_python_reads_it),
        cmocka_unit_test(a_message_is_always_utf8),
    };
    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
