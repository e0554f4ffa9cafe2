/* The expected texts are transformers', from tests/fixtures/make_chats.py. */
#include "engine/base/buffer.h"
#include "engine/text/jinja/jinja.h"
#include "tests/support/testing.h"

typedef struct {
    cJSON *fixture;
    Arena arena;
    JinjaOutput output;
    Error err;
} Bench;

static bool render(Bench *bench, const char *source)
{
    const Jinja *jinja = jinja_parse(span_of(source), &bench->arena, &bench->err);
    return jinja && jinja_render(jinja, json_get(bench->fixture, "variables"), 1 << 20,
                                 &bench->arena, &bench->output, &bench->err);
}

static void renders_as_transformers_does(void **state)
{
    Bench *bench = *state;
    const cJSON *templates = json_get(bench->fixture, "templates");
    assert_true(cJSON_GetArraySize(templates) > 10);
    const cJSON *pair;
    cJSON_ArrayForEach (pair, templates) {
        const char *source = pair->child->valuestring;
        require(render(bench, source), "%s: %s", source, bench->err.message);
        const Span text = bench->output.text;
        require(span_equals(text, span_of(pair->child->next->valuestring)), "%s gives %.*s", source,
                (int)text.size, text.data);
    }
}

static void a_users_bytes_keep_their_marks(void **state)
{
    Bench *bench = *state;
    assert_ok(render(bench, "{% set s %}<{{ messages[0].content | trim }}>{% endset %}"
                            "{{ s.replace('brief', 'x') | upper | tojson }}"),
              bench->err);
    assert_true(span_equals(bench->output.text, span_of("\"<BE X.>\"")));
    assert_memory_equal(bench->output.quoted, "\0\0\1\1\1\0\1\0\0", 9);
}

static void names_what_it_lacks(void **state)
{
    Bench *bench = *state;
    static const char *const cases[][2] = {
        {"a\n{% include 'b' %}", "line 2: the tag 'include'"},
        {"{{ 'a' | wordwrap }}", "the filter 'wordwrap'"},
        {"{{ 'a'.zfill(3) }}", "the method 'zfill'"},
        {"{{ lipsum() }}", "the function 'lipsum'"},
        {"{% if 1 %}", "endif"},
        {"\xFF", "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(render(bench, cases[i][0]), bench->err, ERR_UNSUPPORTED, cases[i][1]);
    assert_ok(render(bench, "{{ 'a' | wordwrap if false }}"), bench->err);
    assert_refused(render(bench, "{{ raise_exception('no ' ~ half) }}"), bench->err, ERR_INVALID,
                   "no 0.5");
}

static void bounds_time_memory_and_depth(void **state)
{
    Bench *bench = *state;
    static const char *const cases[][2] = {
        {"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}"
         "{% endfor %}{% endfor %}{% endfor %}",
         "too much"},
        {"{% set n = namespace(s='ab') %}{% for i in range(99) %}{% set n.s = n.s + n.s %}"
         "{% endfor %}",
         "too much"},
        {"{{ '' * 9000000000000 }}", "too much"},
        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(render(bench, cases[i][0]), bench->err, ERR_UNSUPPORTED, cases[i][1]);
    Buffer nested = {0};
    buffer_append_text(&nested, "{{");
    for (int i = 0; i < 100000; i++)
        buffer_append_text(&nested, "(");
    assert_refused(render(bench, buffer_text(&nested)), bench->err, ERR_UNSUPPORTED, "deep");
    buffer_free(&nested);
}

int main(void)
{
    Bench bench = {0};
    bench.fixture = json_read_python_file("tests/fixtures/chats.json", &bench.err);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(renders_as_transformers_does, &bench),
        cmocka_unit_test_prestate(a_users_bytes_keep_their_marks, &bench),
        cmocka_unit_test_prestate(names_what_it_lacks, &bench),
        cmocka_unit_test_prestate(bounds_time_memory_and_depth, &bench),
    };
    const int failures = cmocka_run_group_tests_name("jinja", tests, NULL, NULL);
    arena_free(&bench.arena);
    cJSON_Delete(bench.fixture);
    return failures;
}
