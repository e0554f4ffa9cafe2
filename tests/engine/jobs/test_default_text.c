/* Under default settings, a translation or a summary loses and invents nothing in silence. */
#include <stdio.h>

#include "engine/jobs/searches.h"
#include "tests/support/generating.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define TASK "translate English to German: "
#define TWO "The house is fine.  We sing!"
#define UNKNOWN_ID "2"
#define THE_ID "20"

typedef struct {
    Scheduler *scheduler;
    Model *t5; /* with the tasks of the published ones */
} Fixture;

static int start(void **state)
{
    static Fixture fixture;
    Error err;
    const Path folder = scratch_copy(CHECKPOINTS "/t5");
    cJSON *config = json_read_file(path_join(folder.text, "config.json").text, &err);
    cJSON_AddRawToObject(config, "task_specific_params",
                         "{\"summarization\": {\"prefix\": \"summarize: \"},"
                         "\"translation_en_to_de\": {\"prefix\": \"" TASK "\"}}");
    char *json = cJSON_Print(config);
    scratch_write(folder.text, "config.json", json, strlen(json));
    free(json);
    cJSON_Delete(config);
    fixture.t5 = model_load(folder.text, &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(fixture.t5, err);
    fixture.scheduler = start_scheduler(roomy_options());
    *state = &fixture;
    return 0;
}

static int stop(void **state)
{
    const Fixture *fixture = *state;
    scheduler_stop(fixture->scheduler);
    model_release(fixture->t5);
    return 0;
}

static Job *run_on(const Fixture *fixture, Model *model, const char *text, const char *more)
{
    return run_stream(fixture->scheduler, model,
                      "{'text_input': '%s', 'parameters': {'max_tokens': 6%s%s}}", text,
                      *more ? "," : "", more);
}

static Job *run(const Fixture *fixture, const char *text, const char *more)
{
    return run_on(fixture, fixture->t5, text, more);
}

/* These three release their jobs. */
static void assert_same(Job *a, Job *b)
{
    assert_same_result(awaited(a), awaited(b));
    assert_int_equal(awaited(a)->input_tokens, awaited(b)->input_tokens);
    job_release(a);
    job_release(b);
}

static void assert_searches(Job *job, size_t count, const char *warning)
{
    assert_int_equal(generation_searches(job)->part_count, count);
    assert_int_equal(awaited(job)->warning != NULL, warning != NULL);
    if (warning)
        assert_contains(awaited(job)->warning, warning);
    job_release(job);
}

static void assert_text(Job *job, const char *text)
{
    assert_string_equal(buffer_text(&awaited(job)->sequences[0].text), text);
    job_release(job);
}

static void only_translations_are_split(void **state)
{
    assert_same(run(*state, TASK TWO, ""),
                run(*state, TWO, "'prefix': '" TASK "', 'split': 'sentences'"));
    assert_searches(run(*state, TWO, "'prefix': '" TASK "'"), 2, NULL);
    assert_searches(run(*state, " Translate english to German:\\n" TWO, ""), 2, NULL);
    assert_searches(run(*state, TASK TWO, "'split': 'None'"), 1, NULL);
    assert_searches(run(*state, "summarize: " TWO, ""), 1, NULL);
    assert_searches(run(*state, TASK TWO, "'prefix': 'summarize: '"), 1, NULL);

    static const struct {
        const char *name, *parameters;
        size_t searches;
    } families[] = {{"marian", "", 2},
                    {"mbart50", "'source_lang': 'en_XX', 'target_lang': 'de_DE'", 2},
                    {"bart", "", 1},
                    {"gpt2", "", 1}};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        Checkpoint checkpoint = checkpoint_open(families[i].name, kernels_available(0));
        assert_searches(run_on(*state, checkpoint.model, TWO, families[i].parameters),
                        families[i].searches, NULL);
        checkpoint_close(&checkpoint);
    }
}

static void one_sentence_is_read_as_it_is(void **state)
{
    static const char text[] = TASK " The house by the\\nriver is fine.\\n";
    assert_same(run(*state, text, ""), run(*state, text, "'split': 'none'"));
}

static void a_whole_output_keeps_the_text_whole_and_says_so(void **state)
{
    static const char *const cases[][2] = {
        {"'num_beams': 2, 'num_return_sequences': 2", "'num_return_sequences'"},
        {"'force_words': 'the'", "'force_words'"},
        {"'choices': ['the', 'a']", "'choices'"},
        {"'target_prefix': 'the'", "'target_prefix'"},
        {"'stop': 'x'", "'stop'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_searches(run(*state, TASK TWO, cases[i][0]), 1, cases[i][1]);
        assert_searches(run(*state, TASK "We sing!", cases[i][0]), 1, NULL);
    }
}

static void blank_text_stays_blank(void **state)
{
    assert_text(run(*state, TASK, ""), "");
    assert_text(run(*state, "summarize:", ""), "");
    assert_text(run(*state, "", "'prefix': 'summarize: ', 'min_new_tokens': 3"), "");
    assert_text(run(*state, "\\u00A0\\u3000\\u200B\\uFEFF", "'prefix': '" TASK "'"),
                "\u00A0\u3000\u200B\uFEFF");
    assert_text(run(*state, " ", "'choices': 'the'"), "the");
    assert_searches(run(*state, TASK "We sing.\\n\\n\\u200B\\n\\nWe sing.", ""), 2, NULL);
}

/* Paragraphs of sentences, each of which is ten tokens. The last count is 0. */
static Buffer paragraphs_of(const char *task, const size_t *counts)
{
    Buffer text = {0};
    buffer_append_text(&text, task);
    for (; *counts; counts++) {
        for (size_t i = 1; i <= *counts; i++)
            buffer_printf(&text, "the the the the the the the the the!%s",
                          i < *counts ? " " : "\\n\\n");
    }
    return text;
}

static void chunks_are_few_and_even_and_end_at_paragraphs(void **state)
{
    static const struct {
        size_t paragraphs[5], chunks[5]; /* in sentences, of which 50 fit */
    } cases[] = {{{40}, {40}},         {{52}, {26, 26}},    {{120}, {40, 40, 40}},
                 {{27, 33}, {27, 33}}, {{5, 55}, {30, 30}}, {{52, 44}, {48, 48}}};
    Job *empty = run(*state, "summarize: the", "");
    const size_t frame = awaited(empty)->input_tokens - 1;
    job_release(empty);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer text = paragraphs_of("summarize: ", cases[i].paragraphs);
        Job *job = run(*state, text.data, "'split': 'chunks'");
        const Searches *searches = generation_searches(job);
        assert_int_equal(cases[i].chunks[searches->part_count], 0);
        for (size_t part = 0; part < searches->part_count; part++)
            assert_int_equal(searches->parts[part].source.count,
                             frame + 10 * cases[i].chunks[part]);
        job_release(job);
        buffer_free(&text);
    }
}

static Buffer endless_sentence(const char *task)
{
    Buffer text = {0};
    buffer_append_text(&text, task);
    for (size_t i = 0; i < 1100; i++)
        buffer_append_text(&text, "the ");
    return text;
}

static void a_long_sentence_is_cut_to_fit(void **state)
{
    Buffer summary = endless_sentence("summarize: "), translation = endless_sentence(TASK);
    assert_searches(run(*state, summary.data, "'split': 'chunks'"), 3, NULL);
    assert_searches(run(*state, translation.data, ""), 4, NULL);
    buffer_free(&summary);
    buffer_free(&translation);
}

static void the_refusal_of_a_long_text_suits_its_job(void **state)
{
    static const char *const cases[][3] = {
        {"summarize: ", "", "\"split\": \"chunks\""},
        {TASK, "\"split\": \"none\"", "\"split\": \"sentences\""},
        {TASK, "\"stop\": \"x\"", "'stop' keeps it whole"}};
    const Fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer text = endless_sentence(cases[i][0]), body = {0};
        buffer_printf(&body, "{\"text_input\": \"%s\", \"parameters\": {%s}}", text.data,
                      cases[i][1]);
        Error err;
        assert_refused(job_from_json(fixture->t5, body.data, false, &err), err, ERR_INVALID,
                       cases[i][2]);
        buffer_free(&text);
        buffer_free(&body);
    }
}

#define STARTS_UNKNOWN "'min_new_tokens': 6, 'forced_bos_token_id': " UNKNOWN_ID

static void an_unknown_token_shows_in_text_details_and_constraints(void **state)
{
    assert_text(run(*state, "the", STARTS_UNKNOWN ", 'stop': '\\uFFFD'"), "");
    assert_text(run(*state, "< 5", STARTS_UNKNOWN ", 'stop': '<'"), "");

    const Fixture *fixture = *state;
    static const char *const cases[][2] = {{"the", "\uFFFD"}, {"< 5", "<"}, {"😊 5", "😊"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Job *job =
            run_stream(fixture->scheduler, fixture->t5,
                       "{'text_input': '%s', 'parameters': {'max_tokens': 2, 'details': true,"
                       "'forced_bos_token_id': " UNKNOWN_ID ", 'forced_eos_token_id': " THE_ID "}}",
                       cases[i][0]);
        const Sequence *sequence = &awaited(job)->sequences[0];
        assert_int_equal(sequence->details.items[0].text_size, strlen(cases[i][1]));
        assert_false(sequence->details.items[0].is_special);
        assert_int_equal(sequence->details.items[1].text_size, strlen(" the"));
        char expected[16];
        snprintf(expected, sizeof expected, "%s the", cases[i][1]);
        assert_text(job, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_translations_are_split),
        cmocka_unit_test(one_sentence_is_read_as_it_is),
        cmocka_unit_test(a_whole_output_keeps_the_text_whole_and_says_so),
        cmocka_unit_test(blank_text_stays_blank),
        cmocka_unit_test(chunks_are_few_and_even_and_end_at_paragraphs),
        cmocka_unit_test(a_long_sentence_is_cut_to_fit),
        cmocka_unit_test(the_refusal_of_a_long_text_suits_its_job),
        cmocka_unit_test(an_unknown_token_shows_in_text_details_and_constraints),
    };
    return cmocka_run_group_tests_name("default text", tests, start, stop);
}
