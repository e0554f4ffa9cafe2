/* What the translate job makes of a text before any search: its sentences, terms and lines. */
#include "engine/documents/formats.h"
#include "engine/jobs/translate/translate.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

static Checkpoint t5;
static Scheduler *scheduler;
static cJSON *glossary;
static cJSON *too_few_tokens;

static int set_up(void **state)
{
    (void)state;
    t5 = checkpoint_open("t5", kernels_available(0));
    scheduler = start_scheduler(roomy_options());
    glossary =
        cJSON_Parse("{\"Save\": \"Speichern\", \"save\": \"sparen\", \"Polish\": \"Polnisch\"}");
    too_few_tokens = cJSON_Parse("{\"max_new_tokens\": 1}");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    scheduler_stop(scheduler);
    checkpoint_close(&t5);
    cJSON_Delete(glossary);
    cJSON_Delete(too_few_tokens);
    return 0;
}

/* Each sentence that needs a search fails, and so stays. */
static Job *translate(const Format *format, const char *source, TranslationResult *result)
{
    Error err;
    const Span text = span_of(source);
    const TranslationRequest request = {.legs = {{.model = t5.model}},
                                        .leg_count = 1,
                                        .format = format,
                                        .texts = &text,
                                        .text_count = 1,
                                        .glossary = glossary,
                                        .parameters = too_few_tokens};
    Job *job = translation_create(&request, &err);
    assert_ok(job, err);
    assert_ok(scheduler_submit(scheduler, job, NULL, NULL, &err) && job_wait(job, &err), err);
    assert_ok(translation_write(job, 0, result, &err), err);
    return job;
}

static void of_terms_that_differ_in_case_the_one_as_written_counts(void **state)
{
    (void)state;
    TranslationResult result;
    Job *job = translate(&format_text, "Save\n\nsave\n\nPOLISH", &result);
    assert_string_equal(result.text.data, "Speichern\n\nsparen\n\nPolnisch");
    job_release(job);
}

static void warnings_count_lines_however_they_end(void **state)
{
    (void)state;
    static const char *const texts[] = {"\n\nthe dog\n\nthe day", "\r\rthe dog\r\rthe day",
                                        "\r\n\r\nthe dog\r\n\r\nthe day"};
    for (size_t i = 0; i < 2 * COUNT_OF(texts); i++) {
        TranslationResult result;
        Job *job = translate(i % 2 ? &format_markdown : &format_text, texts[i / 2], &result);
        assert_int_equal(result.warning_count, 2);
        assert_int_equal(result.warnings[0].line, 3);
        assert_int_equal(result.warnings[1].line, 5);
        job_release(job);
    }
}

/* In quadratic time, these would not finish. */
static void long_lines_are_read_and_kept(void **state)
{
    (void)state;
    static const char *const texts[][3] = {
        {"", "你好。", ""}, {"1", "\u00A0", "2"}, {"http://a", ".b", ""},
        {"/a", "(b)", ""},  {"{", "{a}", "}"},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        Buffer text = {0};
        buffer_append_text(&text, texts[i][0]);
        while (text.size < 1000000)
            buffer_append_text(&text, texts[i][1]);
        buffer_append_text(&text, texts[i][2]);
        TranslationResult result;
        Job *job = translate(&format_text, text.data, &result);
        assert_true(span_equals(result.text, span_of(text.data)));
        job_release(job);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(of_terms_that_differ_in_case_the_one_as_written_counts),
        cmocka_unit_test(warnings_count_lines_however_they_end),
        cmocka_unit_test(long_lines_are_read_and_kept),
    };
    return cmocka_run_group_tests_name("reading for translation", tests, set_up, tear_down);
}
