#include "engine/models/translation_prefixes.h"

#include "tests/support/testing.h"

static void only_translation_tasks_with_a_prefix_count(void **state)
{
    (void)state;
    cJSON *config = cJSON_Parse("{\"task_specific_params\": {"
                                "\"summarization\": {\"prefix\": \"summarize: \"},"
                                "\"translation_en_to_de\": {\"prefix\": \"to German: \"},"
                                "\"translation_en_to_fr\": {\"num_beams\": 4},"
                                "\"translation_en_to_it\": {\"prefix\": \"\"},"
                                "\"translation_en_to_\": {\"prefix\": \"to: \"},"
                                "\"translation_en_XX_to_ro_RO\": {\"prefix\": \"ro: \"}}}");
    Arena arena = {0};
    TranslationPrefixes prefixes;
    Error err;
    assert_ok(translation_prefixes_read(config, &arena, &prefixes, &err), err);
    cJSON_Delete(config);
    assert_int_equal(prefixes.count, 2);
    assert_string_equal(prefixes.items[0].text, "to German: ");
    assert_string_equal(prefixes.items[0].target, "de");
    assert_string_equal(prefixes.items[1].source, "en_XX");
    assert_string_equal(prefixes.items[1].target, "ro_RO");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_translation_tasks_with_a_prefix_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
