/* What fits is as RFC 8259, JSON Schema 2020-12 and Python's `re` say. Each ' stands for ". */
#include "engine/text/grammar/json_prefix.h"
#include "engine/text/grammar/regex_prefix.h"
#include "tests/support/client.h"
#include "tests/support/testing.h"

typedef enum {
    DEAD,
    OPEN, /* more must follow */
    WHOLE,
} Fit;

typedef struct {
    const char *grammar;
    const char *text;
    Fit fit;
} Case;

static const JsonShape *compile(const char *schema, Arena *arena, Error *err)
{
    Buffer quoted = with_double_quotes(schema);
    cJSON *parsed = json_parse(quoted.data, quoted.size, err);
    assert_ok(parsed, *err);
    const JsonShape *shape = json_schema_compile(parsed, arena, err);
    cJSON_Delete(parsed);
    buffer_free(&quoted);
    return shape;
}

static void texts_are_followed_through_schemas(void **state)
{
    (void)state;
    static const char person[] = "{'properties': {'name': {'type': 'string'}, 'nick': true, "
                                 "'age': {'type': 'integer'}}, 'required': ['name', 'age']}";
    static const char tree[] = "{'$ref': '#/$defs/a~1b', '$defs': {'a/b': {'anyOf': [{'const': 1}, "
                               "{'items': {'$ref': '#/$defs/a~1b'}, 'minItems': 1}]}}}";
    static const Case cases[] = {
        {person, "{'name': 'A','age':3}", WHOLE},
        {person, "{'name':'A', 'nick':[{}], 'age':-0}", WHOLE},
        {person, "{'name':'A'}", DEAD},
        {person, "{'name':'A','age':3,", DEAD},
        {person, "{'name':'A','age':3.", DEAD},
        {person, "{'name':  ", DEAD},
        {person, "{'name':'A','n", OPEN},
        {tree, "[1, [[1]]]", WHOLE},
        {tree, "[[]", DEAD},
        {"{'enum': [1, 12, 'a', null], 'type': 'integer'}", "1", WHOLE},
        {"{'enum': [1, 12, 'a', null], 'type': 'integer'}", "'", DEAD},
        {"{'type': 'string', 'minLength': 2, 'maxLength': 2}", "'\xC3\xA9\\n'", WHOLE},
        {"{'type': 'string', 'minLength': 2, 'maxLength': 2}", "'\xC3\xA9'", DEAD},
        {"{'type': 'string', 'minLength': 2, 'maxLength': 2}", "'abc", DEAD},
        {"{'enum': [21, 123, 2, 12, 13]}", "12", WHOLE},
        {"{'enum': [21, 123, 2, 12, 13]}", "1", OPEN},
        {"{'enum': [21, 123, 2, 12, 13]}", "11", DEAD},
        {"{'enum': [21, 123, 2, 12, 13]}", "23", DEAD},
        {"{'type': 'string'}", "'\xF0\x9F", OPEN},
        {"{'type': 'string'}", "'\xED\xA0", DEAD},
        {"{'type': 'string'}", "'\\ud8", DEAD},
        {"{'type': 'string'}", "'\n", DEAD},
        {"{'type': 'number'}", "-1.5e+3", WHOLE},
        {"{'type': 'number'}", "01", DEAD},
        {"{'type': 'number', 'exclusiveMinimum': 0, 'maximum': 1}", "0.0", OPEN},
        {"{'type': 'number', 'exclusiveMinimum': 0, 'maximum': 1}", "1.01", DEAD},
        {"{'type': 'integer', 'minimum': 100, 'maximum': 250}", "2", OPEN},
        {"{'type': 'integer', 'minimum': 100, 'maximum': 250}", "26", DEAD},
        {"{'type': 'array', 'maxItems': 1}", "[null,", DEAD},
        {"{'type': 'object', 'additionalProperties': false}", "{'", DEAD},
        {"{'type': 'object', 'additionalProperties': {'type': 'boolean'}}", "{'a':true}", WHOLE},
    };
    for (const Case *row = cases; row < cases + COUNT_OF(cases); row++) {
        Error err;
        Arena arena = {0};
        const JsonShape *shape = compile(row->grammar, &arena, &err);
        assert_ok(shape, err);
        Buffer text = with_double_quotes(row->text);
        JsonPrefix prefix;
        json_prefix_start(&prefix, shape);
        Fit fit = DEAD;
        if (json_prefix_read(&prefix, (Span){text.data, text.size}))
            fit = json_prefix_is_whole(&prefix) ? WHOLE : OPEN;
        if (fit != row->fit)
            fail_msg("%s under %s is %d", row->text, row->grammar, fit);
        buffer_free(&text);
        arena_free(&arena);
    }
}

/* `format` takes the number of each of `count` parts. */
static Buffer repeated(const char *before, const char *format, int count, const char *after)
{
    Buffer text = {0};
    buffer_printf(&text, "%s", before);
    const char *place = strchr(format, '@');
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s%.*s%d%s", i ? "," : "", (int)(place - format), format, i,
                      place + 1);
    buffer_printf(&text, "%s", after);
    return text;
}

static void the_last_of_many_alternatives_can_be_written(void **state)
{
    (void)state;
    static const struct {
        const char *option;
        int count;
        const char *text;
    } cases[] = {
        {"{'const': 'c@', 'title': 'A country'}", 1000, "[[\"c999\"]]"},
        {"{'properties': {'tool': {'const': 't@'}}}", 200, "[[{\"tool\": \"t199\"}]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        Arena arena = {0};
        Buffer schema =
            repeated("{'items': {'items': {'anyOf': [", cases[i].option, cases[i].count, "]}}}");
        const JsonShape *shape = compile(buffer_text(&schema), &arena, &err);
        assert_ok(shape, err);
        JsonPrefix prefix;
        json_prefix_start(&prefix, shape);
        assert_true(json_prefix_read(&prefix, span_of(cases[i].text)));
        assert_true(json_prefix_is_whole(&prefix));
        buffer_free(&schema);
        arena_free(&arena);
    }
}

static void schemas_that_are_too_wide_are_refused(void **state)
{
    (void)state;
    Error err;
    Arena arena = {0};
    Buffer schema = repeated("{'anyOf': [", "{'type': 'string', 'maxLength': @}", 201, "]}");
    assert_refused(compile(buffer_text(&schema), &arena, &err), err, ERR_INVALID,
                   "201 alternatives");
    buffer_free(&schema);

    Buffer notes = repeated("{'additionalProperties': {", "'note@': 0", 1000, "}, 'required': [");
    schema = repeated(buffer_text(&notes), "'name@'", 1000, "]}");
    assert_refused(compile(buffer_text(&schema), &arena, &err), err, ERR_INVALID, "too many keys");
    buffer_free(&schema);
    buffer_free(&notes);
    arena_free(&arena);
}

static void what_cannot_be_enforced_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'properties': {'a': {'pattern': 'x'}}}", "a: the keyword 'pattern'"},
        {"{'oneOf': []}", "'oneOf'"},
        {"{'enum': ['a'], 'maxLength': 0}", "'maxLength' is not supported beside 'enum'"},
        {"{'$ref': 'other.json'}", "names no part"},
        {"{'$ref': '#'}", "no value can fit"},
        {"{'type': 'integer', 'minimum': 0.2, 'maximum': 0.8}", "no value can fit"},
        {"{'type': 'text'}", "'type' must be"},
        {"{'type': 'array', 'minItems': -1}", "minItems"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        Arena arena = {0};
        assert_null(compile(cases[i][0], &arena, &err));
        if (!strstr(err.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], err.message);
        arena_free(&arena);
    }
}

static void texts_are_followed_through_patterns(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"yes|no", "no", WHOLE},
        {"yes|no", "ye", OPEN},
        {"yes|no", "yesn", DEAD},
        {"^\\d{2}$", "12\n", DEAD},
        {"a*", "", WHOLE},
        {"\\w+", "\xC3\xA9", WHOLE},
        {"\\u20ac", "\xE2\x82", OPEN},
        {"[a-z]+", "\xC3", DEAD},
        {"(a|b)\\1", "ab", DEAD},
        {".+", "\x80", DEAD},
        {"\\x{41}", "A", WHOLE},
        {"[\\x{4e00}-\\x{4e01}]", "\xE4\xB8", OPEN},
        {"[^{,}]+", "a", WHOLE},
        {"\\\\u\\x{41}", "\\uA", WHOLE},
        {".*a.*b.*c", "aabbccaabbccaabbcc", WHOLE},
    };
    for (const Case *row = cases; row < cases + COUNT_OF(cases); row++) {
        Error err;
        WholeRegex regex = {0};
        RegexPrefix prefix = {0};
        assert_ok(whole_regex_compile(&regex, row->grammar, &err), err);
        Fit fit = DEAD;
        if (regex_prefix_read(&regex, &prefix, span_of(row->text)))
            fit = regex_prefix_is_whole(&regex, &prefix) ? WHOLE : OPEN;
        if (fit != row->fit)
            fail_msg("%s under %s is %d", row->text, row->grammar, fit);
        regex_prefix_free(&prefix);
        whole_regex_free(&regex);
    }
}

static void patterns_that_would_be_misread_are_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {"\\U0001F600", "\\u00e9\\x{41}", "\\{,a{,3}", "a\xFF"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        WholeRegex regex = {0};
        assert_false(whole_regex_compile(&regex, cases[i], &(Error){0}));
        whole_regex_free(&regex);
    }
}

static void a_long_list_of_words_can_be_repeated(void **state)
{
    (void)state;
    Error err;
    Buffer pattern = repeated("(?:", "|w@", 2000, ",)*");
    Buffer text = {0};
    for (int i = 0; i < 40; i++)
        buffer_printf(&text, "w1999,");
    WholeRegex regex = {0};
    RegexPrefix prefix = {0};
    assert_ok(whole_regex_compile(&regex, buffer_text(&pattern), &err), err);
    assert_true(regex_prefix_read(&regex, &prefix, (Span){text.data, text.size}));
    assert_true(regex_prefix_is_whole(&regex, &prefix));
    regex_prefix_free(&prefix);
    whole_regex_free(&regex);
    buffer_free(&pattern);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_are_followed_through_schemas),
        cmocka_unit_test(the_last_of_many_alternatives_can_be_written),
        cmocka_unit_test(schemas_that_are_too_wide_are_refused),
        cmocka_unit_test(what_cannot_be_enforced_is_named),
        cmocka_unit_test(texts_are_followed_through_patterns),
        cmocka_unit_test(patterns_that_would_be_misread_are_refused),
        cmocka_unit_test(a_long_list_of_words_can_be_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
