/* Bodies as JSON and as forms: parsed whole, and searched for one field. */
#include "api/codec/request_fields.h"
#include "tests/support/client.h"
#include "tests/support/testing.h"

#define MULTIPART "multipart/form-data; boundary=b"
#define PART(name, value)                                                                          \
    "--b\r\nContent-Disposition: form-data; name=" name "\r\n\r\n" value "\r\n"
#define END "--b--\r\n"

/* `expected` is the fields as JSON, or a part of the error. Each ' in a body stands for ". */
static void assert_parses(const char *type, const char *text, const char *expected)
{
    Error err;
    Buffer body = with_double_quotes(text);
    RequestJson json = {0};
    if (request_fields_parse(&body, type, 8, &json, &err)) {
        Buffer wanted = with_double_quotes(expected);
        char *printed = cJSON_PrintUnformatted(json.root);
        assert_string_equal(printed, wanted.data);
        free(printed);
        buffer_free(&wanted);
    } else {
        assert_contains(err.message, expected);
    }
    request_json_free(&json);
    buffer_free(&body);
}

static void reads_urlencoded_forms(void **state)
{
    (void)state;
    assert_parses(NULL, "", "{}");
    assert_parses(NULL, "q=a+b%2B%c3%A9%0D%0A&&e=&bare&p=100%&r=x=y",
                  "{'q':'a b+é\\r\\n','e':'','bare':'','p':'100%','r':'x=y'}");
    assert_parses(NULL, "t=1&u=2&%74=3&t=4", "{'u':'2','t':['1','3','4']}");
    assert_parses(NULL, "q=caf%E9", "field 'q': it is not UTF-8");
    assert_parses(NULL, "q=a%00b", "holds a NUL");
    assert_parses("application/x-www-form-urlencoded", "\xEF\xBB\xBF {'q':1}", "{'q':1}");
    assert_parses("application/json", "q=a", "line 1");

    Buffer many = {0};
    for (int i = 0; i <= 100; i++)
        buffer_printf(&many, "n%d=&", i);
    assert_parses(NULL, many.data, "100 names");
    buffer_free(&many);
}

static void reads_multipart_forms(void **state)
{
    (void)state;
    assert_parses(MULTIPART, PART("'q'", "a+%41\r\n\r\n--c") PART("e", "") END,
                  "{'q':'a+%41\\r\\n\\r\\n--c','e':''}");
    assert_parses("Multipart/Form-Data; charset=utf-8; Boundary=\"b\"",
                  "preamble\r\n--b\r\ncontent-type: text/plain\r\ncontent-disposition: form-data; "
                  "filename='f'; name='q'\r\n\r\nx\r\n--b--",
                  "{'q':'x'}");
    assert_parses(MULTIPART, PART("q", "x"), "cut short");
    assert_parses(MULTIPART, PART("", "x") END, "a part's name");
    assert_parses(MULTIPART, "q=x", "cut short");
    assert_parses("multipart/form-data", PART("q", "x") END, "boundary");
}

static const char *const keyed[][2] = {
    {NULL, "q=key%3Dno&key=a%2Fb%2B"},
    {MULTIPART, PART("'q'", "name=key") PART("'key'", "a/b+") END},
    {NULL, "{'q': ['key', '\\'key\\':\\''], 'o': {'key': 'no'}, 'n': 1, 'key' : 'a\\/b\\u002B'}"}};

static void finds_one_field(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(keyed); i++) {
        Buffer body = with_double_quotes(keyed[i][1]), key = {0};
        assert_false(request_fields_peek(&body, keyed[i][0], "ke", &key));
        assert_true(request_fields_peek(&body, keyed[i][0], "key", &key));
        assert_string_equal(key.data, "a/b+");
        buffer_free(&key);
        buffer_free(&body);
    }
}

/* Whatever the damage, a search ends, and agrees with a parse that succeeds. */
static void a_search_agrees_with_a_parse(void **state)
{
    (void)state;
    static const char signs[] = "\"\\{}[],:&=%+-; \r\n\xFF";
    Random random = {1};
    size_t compared = 0;
    for (size_t round = 0; round < 6000; round++) {
        const char *const *sample = keyed[round % COUNT_OF(keyed)];
        Buffer body = with_double_quotes(sample[1]), key = {0};
        body.data[random_below(&random, body.size)] = signs[random_below(&random, sizeof signs)];
        if (round % 4 == 0)
            buffer_resize(&body, random_below(&random, body.size));
        const bool is_found = request_fields_peek(&body, sample[0], "key", &key);
        RequestJson json = {0};
        Error err;
        if (request_fields_parse(&body, sample[0], 8, &json, &err) && is_found) {
            assert_true(json_is_text(json_get(json.root, "key"), buffer_text(&key)));
            compared++;
        }
        request_json_free(&json);
        buffer_free(&key);
        buffer_free(&body);
    }
    assert_true(compared > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_urlencoded_forms), cmocka_unit_test(reads_multipart_forms),
        cmocka_unit_test(finds_one_field), cmocka_unit_test(a_search_agrees_with_a_parse)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
