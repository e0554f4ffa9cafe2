#include "engine/base/json.h"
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
        cmocka_unit_test(a_message_is_always_utf8),
    };
    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
