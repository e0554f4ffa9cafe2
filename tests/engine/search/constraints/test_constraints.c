#include <stdio.h>

#include "engine/base/memory.h"
#include "engine/models/generator.h"
#include "tests/support/client.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

static int start(void **state)
{
    *state = start_scheduler(roomy_options());
    return 0;
}

static int stop(void **state)
{
    scheduler_stop(*state);
    return 0;
}

/* In `parameters`, each ' stands for ". */
static Job *job_with(Model *model, const char *text, const char *parameters, Error *err)
{
    Buffer quoted = with_double_quotes(parameters);
    Buffer body = {0};
    buffer_printf(&body, "{\"text_input\": \"%s\", \"parameters\": {%s}}", text,
                  buffer_text(&quoted));
    Job *job = job_from_json(model, body.data, true, err);
    buffer_free(&quoted);
    buffer_free(&body);
    return job;
}

static Job *run(Scheduler *scheduler, Model *model, const char *text, const char *parameters)
{
    Error err;
    Job *job = job_with(model, text, parameters, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    awaited(job);
    return job;
}

static const char *text_of(Job *job)
{
    return buffer_text(&awaited(job)->sequences[0].text);
}

static Model *open_pronounce(void)
{
    Error err;
    Model *model =
        model_load("config/pronounce", &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(model, err);
    return model;
}

static void answers_are_those_of_transformers(void **state)
{
    Error err;
    cJSON *expected = json_read_file("tests/fixtures/constraints.json", &err);
    assert_ok(expected, err);
    size_t count = 0;
    const cJSON *cases;
    cJSON_ArrayForEach (cases, json_get(expected, "checkpoints")) {
        Checkpoint checkpoint = checkpoint_open(cases->string, kernels_available(0));
        for (const cJSON *body = cases->child; body; body = body->next, count++)
            assert_reference_answer(*state, checkpoint.model, cases->string, body);
        checkpoint_close(&checkpoint);
    }
    assert_int_equal(count, 72);
    cJSON_Delete(expected);
}

/* The dictionary has "either" as IY1 DH ER0 and AY1 DH ER0. */
static void a_pipeline_is_steered(void **state)
{
    static const char *const cases[][2] = {
        {"'target_prefix': 'AY1'", "AY1 DH ER0"},
        {"'target_prefix': 'IY1', 'stop': [' ER', 'IY1']", "IY1 DH"},
        {"'target_prefix': 'IY1 DH ER0 '", "IY1 DH ER0 "},
        {"'target_prefix': 'AY1 ', 'stop': ' '", "AY1 DH"},
        {"'force_words': ['AY1 DH']", "AY1 DH ER0"},
        {"'force_words': [' IY1\\r', '', 'IY1', 'ER0', 'DH'], 'num_beams': 1", "IY1 DH ER0"},
        {"'force_words': ['ER0', 'IY1 DH'], 'max_new_tokens': 3", "IY1 DH ER0"},
        {"'choices': ['N AY1', 'AY1 DH ER0', 'AY1 DH'], 'min_new_tokens': 9", "AY1 DH ER0"},
        {"'choices': ['IY1 DH ER0', 'AY1 DH ER0', 'B'], 'bad_words': ['iy1', 'ay1']", "B"},
        {"'choices': ['IY1 DH ER0', 'B', 'B IY1'], 'target_prefix': 'B', 'force_words': 'IY1'",
         "B IY1"},
        {"'choices': ['']", ""},
        {"'regex': 'IY1( [A-Z0-9]+)*'", "IY1 DH ER0"},
        {"'regex': '.{7}ER1', 'target_prefix': 'AY1 DH'", "AY1 DH ER1"},
    };
    Model *model = open_pronounce();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Job *job = run(*state, model, "either", cases[i][0]);
        assert_string_equal(text_of(job), cases[i][1]);
        job_release(job);
    }
    model_release(model);
}

static void a_forced_phrase_may_pass_through_a_bad_word(void **state)
{
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    Job *job = run(*state, gpt2.model, "good day",
                   "'force_words': ['qzx'], 'bad_words': ['q', 'qz'], 'max_new_tokens': 12");
    assert_contains(text_of(job), "qzx");
    job_release(job);
    checkpoint_close(&gpt2);
}

static void a_forced_phrase_may_be_the_start_of_another(void **state)
{
    Checkpoint bart = checkpoint_open("bart", kernels_available(0));
    Job *job = run(*state, bart.model, json_get(bart.cases->child, "text_input")->valuestring,
                   "'force_words': ['a the', 'a then', 'the'], 'bad_words': 'on', "
                   "'target_prefix': 'house house ', 'min_new_tokens': 11, 'max_new_tokens': 40");
    assert_contains(text_of(job), "a then");
    job_release(job);
    checkpoint_close(&bart);
}

#define COMPOSED "caf\xC3\xA9"
#define DECOMPOSED "cafe\xCC\x81"

static void an_accent_may_be_typed_in_either_form(void **state)
{
    static const char *const cases[][2] = {
        {"'choices': ['" DECOMPOSED "']", COMPOSED},
        {"'choices': ['" COMPOSED "', 'tea'], 'bad_words': '" DECOMPOSED "'", "tea"},
        {"'choices': ['" COMPOSED "', 'tea'], 'force_words': '" DECOMPOSED "'", COMPOSED},
        {"'choices': ['" COMPOSED "', 'tea'], 'target_prefix': '" DECOMPOSED "'", COMPOSED},
    };
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Job *job = run(*state, gpt2.model, "good day", cases[i][0]);
        assert_string_equal(text_of(job), cases[i][1]);
        job_release(job);
    }
    checkpoint_close(&gpt2);
}

/* The last is a letter that neither form keeps whole, though texts often have it so. */
static void stops_and_bad_words_find_either_form_of_an_accent(void **state)
{
    (void)state;
    static const char *const typed_and_written[][2] = {{DECOMPOSED, COMPOSED},
                                                       {COMPOSED, DECOMPOSED},
                                                       {COMPOSED, COMPOSED},
                                                       {DECOMPOSED, DECOMPOSED},
                                                       {"\xE0\xA7\x9F", "\xE0\xA7\x9F"}};
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    const Generator *generator = model_generator(gpt2.model, NULL);
    for (size_t i = 0; i < COUNT_OF(typed_and_written); i++) {
        cJSON *typed = cJSON_CreateString(typed_and_written[i][0]);
        GenerationOptions options = {.stop = {typed, 1}, .bad_words = {typed, 1}};
        Constraints constraints = {0};
        Error err;
        assert_ok(constraints_read(&constraints, &options, generator->output_tokenizer,
                                   generator->vocabulary, false, &err),
                  err);
        cJSON_Delete(typed);
        AutomatonScan scan = {0};
        automaton_scan(constraints.stops, &scan, span_of("cafe "));
        automaton_scan(constraints.stops, &scan, span_of(typed_and_written[i][1]));
        assert_true(scan.found);
        assert_int_equal(scan.first, strlen("cafe "));
        assert_int_equal(phrases_count_in(&constraints.bad_words, span_of(typed_and_written[i][1])),
                         1);
        assert_int_equal(phrases_count_in(&constraints.bad_words, span_of("cafe")), 0);
        constraints_free(&constraints);
    }
    checkpoint_close(&gpt2);
}

/* Hot samples try most tokens, among them punctuation, ends of words and EOS. */
static void every_output_starts_with_its_prefix(void **state)
{
    static const char *const cases[][3] = {
        {"t5", "the ", "the "},       {"t5", "the house\\r\\n", "the house "},
        {"t5", "it \\u0027", "it '"}, {"marian", "the ", "the "},
        {"llama", "the ", "the "},    {"gpt2", "the ", "the "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Checkpoint checkpoint = checkpoint_open(cases[i][0], kernels_available(0));
        char parameters[256];
        snprintf(parameters, sizeof parameters,
                 "'target_prefix': '%s', 'max_new_tokens': 3, 'num_beams': 1, 'do_sample': true, "
                 "'temperature': 100, 'top_k': 0, 'seed': 1, 'num_return_sequences': 256",
                 cases[i][1]);
        Job *job = run(*state, checkpoint.model, "good day", parameters);
        assert_int_equal(awaited(job)->sequence_count, 256);
        for (size_t rank = 0; rank < 256; rank++) {
            const Buffer *text = &awaited(job)->sequences[rank].text;
            require(strncmp(buffer_text(text), cases[i][2], strlen(cases[i][2])) == 0,
                    "%s wrote '%s'", cases[i][0], buffer_text(text));
        }
        job_release(job);
        checkpoint_close(&checkpoint);
    }
}

static void a_cut_prompt_leaves_room_for_the_prefix(void **state)
{
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    Job *job = run(
        *state, gpt2.model, "A server reads requests and searches with beams.",
        "'target_prefix': 'qzx', 'truncate': true, 'max_new_tokens': 314, 'min_new_tokens': 314");
    /* There are 320 positions, and the last token needs none. */
    assert_int_equal(awaited(job)->output_tokens, 317);
    assert_int_equal(awaited(job)->input_tokens, 4);
    job_release(job);
    checkpoint_close(&gpt2);
}

static void a_choice_is_returned_once_whatever_ends_it(void **state)
{
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    Job *job = run(*state, t5.model, "good day",
                   "'choices': ['the', 'the', 'the house'], 'eos_token_id': [0, 1, 2], "
                   "'num_beams': 8, 'num_return_sequences': 8");
    assert_int_equal(awaited(job)->sequence_count, 2);
    job_release(job);
    checkpoint_close(&t5);
}

static void a_draft_has_no_part_of_a_stop_string(void **state)
{
    Model *model = open_pronounce();
    Job *job = run(*state, model, "either", "'stop': 'DH ER0', 'draft': true");
    GenerationEvent *events = take_events(job);
    size_t beams = 0;
    for (const GenerationEvent *event = events; event; event = next_event(event)) {
        for (size_t i = 0; i < event->beam_count; i++, beams++) {
            const Buffer *text = &event->beams[i].text;
            assert_true(text->size < 2 || strcmp(text->data + text->size - 2, "DH") != 0);
        }
    }
    assert_true(beams >= 8);
    free_events(events);
    job_release(job);
    model_release(model);
}

static void each_sentence_of_a_document_is_screened_and_detailed(void **state)
{
    Model *model = open_pronounce();
    Job *job = run(*state, model, "either\\n\\nweather",
                   "'split': 'sentences', 'bad_words': ['DH'], 'details': true");
    assert_events_join(job);
    const Sequence *document = awaited(job)->sequences;
    assert_contains(text_of(job), "\n\nW ");
    assert_null(strstr(text_of(job), "DH"));
    size_t size = 0;
    for (size_t i = 0; i < document->details.count; i++)
        size += document->details.items[i].text_size;
    assert_int_equal(size, document->text.size);
    assert_int_equal(document->details.count, document->tokens.count);
    job_release(job);
    model_release(model);
}

static Job *metered_job(Model *model, const GenerationRequest *request, size_t *bytes)
{
    Quota quota = {.limit = SIZE_MAX};
    Meter meter = {.quota = &quota};
    Error err;
    mem_use_meter(&meter);
    Job *job = generation_create(model, request, &err);
    mem_use_meter(NULL);
    assert_ok(job, err);
    *bytes = meter.bytes;
    return job;
}

static void jobs_share_the_lists_of_their_pattern(void **state)
{
    cJSON *parameters = cJSON_Parse("{\"target_prefix\": \"AY1\", \"stop\": \" ER\"}");
    cJSON *words = cJSON_AddArrayToObject(parameters, "bad_words");
    for (int i = 0; i < 10000; i++) {
        char word[24];
        snprintf(word, sizeof word, "%d words", i);
        cJSON_AddItemToArray(words, cJSON_CreateString(word));
    }
    Model *model = open_pronounce();
    const GenerationInput input = {.text = "either", .text_size = strlen("either")};
    GenerationRequest request = {.inputs = &input, .input_count = 1, .parameters = parameters};
    size_t first_bytes, later_bytes;
    request.pattern = metered_job(model, &request, &first_bytes);
    Job *job = metered_job(model, &request, &later_bytes);
    assert_true(later_bytes < first_bytes / 10);
    job_release(request.pattern);
    cJSON_Delete(parameters);

    Error err;
    assert_ok(scheduler_submit(*state, job, NULL, NULL, &err), err);
    assert_string_equal(text_of(job), "AY1 DH");
    job_release(job);
    model_release(model);
}

/* The weights are noise, so only the grammar can lead to these texts. */
static void every_family_keeps_to_a_grammar(void **state)
{
    static const char *const searches[] = {"'num_beams': 1", "'num_beams': 3",
                                           "'do_sample': true, 'top_k': 0, 'seed': 1"};
    static const char *const families[] = {"t5", "bart", "marian", "gpt2", "llama", "qwen2"};
    for (size_t i = 0; i < COUNT_OF(families) * COUNT_OF(searches); i++) {
        Checkpoint checkpoint =
            checkpoint_open(families[i / COUNT_OF(searches)], kernels_available(0));
        const char *search = searches[i % COUNT_OF(searches)];
        char parameters[160];
        snprintf(parameters, sizeof parameters, "%s, 'max_new_tokens': 24, 'regex': '%s'", search,
                 "the (house|day) is");
        Job *job = run(*state, checkpoint.model, "good day", parameters);
        if (strcmp(text_of(job), "the house is") != 0)
            assert_string_equal(text_of(job), "the day is");
        job_release(job);

        snprintf(parameters, sizeof parameters, "%s, 'max_new_tokens': 24, 'json_schema': %s",
                 search, "{'type': 'boolean'}");
        job = run(*state, checkpoint.model, "good day", parameters);
        if (strcmp(text_of(job), "true") != 0)
            assert_string_equal(text_of(job), "false");
        job_release(job);
        checkpoint_close(&checkpoint);
    }
}

static void a_grammar_may_need_a_character_of_several_tokens(void **state)
{
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    Job *job = run(*state, gpt2.model, "good day", "'regex': '猫😀', 'max_new_tokens': 12");
    assert_string_equal(text_of(job), "猫😀");
    job_release(job);
    checkpoint_close(&gpt2);
}

/* After 20 characters, each try of a token goes back over 2^20 ways to match nothing. */
static void a_grammar_that_is_too_slow_fails_its_request(void **state)
{
    Error err;
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    Job *job = job_with(gpt2.model, "good day",
                        "'regex': '.{20}(?:(|){20}(?!)|(x|y){3000})', 'max_new_tokens': 24", &err);
    assert_ok(job && scheduler_submit(*state, job, NULL, NULL, &err), err);
    assert_refused(job_wait(job, &err), err, ERR_INVALID, "'regex' takes too long");
    job_release(job);
    checkpoint_close(&gpt2);
}

static void what_cannot_be_met_is_refused(void **state)
{
    static const char *const refusals[][2] = {
        {"'force_words': ['a 猫']", "\"a 猫\", which this model cannot write"},
        {"'choices': ['yes</s>']", "its tokenizer makes that \"yes\""},
        {"'target_prefix': '猫'", "'target_prefix' has \"猫\""},
        {"'force_words': ['The house'], 'bad_words': ['the']", "which 'bad_words' rules out"},
        {"'force_words': ['house'], 'stop': 'us'", "which 'stop' rules out"},
        {"'target_prefix': 'the', 'bad_words': ['the']", "which 'bad_words' rules out"},
        {"'choices': ['a. b'], 'stop': '.'", "'choices' has \"a. b\", which 'stop' rules out"},
        {"'choices': ['a', 'the'], 'force_words': ['is']", "none of 'choices'"},
        {"'choices': ['a'], 'eos_token_id': null", "needs an 'eos_token_id'"},
        {"'choices': ['a', 'a a a'], 'max_new_tokens': 3", "'choices' needs 4 new tokens"},
        {"'force_words': ['a a', 'a a a'], 'max_new_tokens': 4", "'force_words' needs 5 new"},
        {"'force_words': [['a', 'b']]", "a string or a list of strings, but has a list"},
        {"'force_words': ['a'], 'split': 'sentences'", "'force_words' is about a whole output"},
        {"'regex': '(a'", "'regex': missing closing parenthesis"},
        {"'regex': 'a', 'stop': '.'", "so leave out 'stop'"},
        {"'json_schema': {'type': 1}", "'json_schema': 'type' must be"},
        {"'stop': '.', 'split': 'sentences'", "'stop' is about a whole output"},
    };
    Error err;
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(job_with(t5.model, "good day", refusals[i][0], &err), err, ERR_INVALID,
                       refusals[i][1]);

    Job *job =
        job_with(t5.model, "good day",
                 "'force_words': ['a a a'], 'no_repeat_ngram_size': 1, 'max_new_tokens': 4", &err);
    assert_ok(job && scheduler_submit(*state, job, NULL, NULL, &err), err);
    assert_refused(job_wait(job, &err), err, ERR_INVALID, "with all of 'force_words'");
    job_release(job);
    checkpoint_close(&t5);

    Checkpoint ids_only = checkpoint_open("flan-t5", kernels_available(0));
    assert_refused(job_with(ids_only.model, "", "'bad_words': ['a']", &err), err, ERR_INVALID,
                   "'bad_words' needs a tokenizer");
    checkpoint_close(&ids_only);
}

static void sizes_have_limits(void **state)
{
    (void)state;
    static const struct {
        const char *start;
        const char *repeated;
        int count;
        const char *end;
        const char *message;
    } cases[] = {
        {"'force_words': [", "'a',", 1024, "'a']", "1025 strings, and the limit is 1024"},
        {"'choices': [", "'a',", 100000, "'a']", "the limit is 100000"},
        {"'stop': '", "a", 65537, "'", "a string of 65537 bytes"},
        {"'target_prefix': '", "a ", 40000, "'", "'target_prefix' has 80000 bytes"},
        {"'target_prefix': '", "a ", 9000, "'", "has 9000 tokens, and the model has room for"},
    };
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer parameters = {0};
        buffer_append_text(&parameters, cases[i].start);
        for (int copy = 0; copy < cases[i].count; copy++)
            buffer_append_text(&parameters, cases[i].repeated);
        buffer_append_text(&parameters, cases[i].end);
        Error err;
        assert_refused(job_with(t5.model, "good day", parameters.data, &err), err, ERR_INVALID,
                       cases[i].message);
        buffer_free(&parameters);
    }
    checkpoint_close(&t5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_are_those_of_transformers),
        cmocka_unit_test(a_pipeline_is_steered),
        cmocka_unit_test(a_forced_phrase_may_pass_through_a_bad_word),
        cmocka_unit_test(a_forced_phrase_may_be_the_start_of_another),
        cmocka_unit_test(an_accent_may_be_typed_in_either_form),
        cmocka_unit_test(stops_and_bad_words_find_either_form_of_an_accent),
        cmocka_unit_test(every_output_starts_with_its_prefix),
        cmocka_unit_test(a_cut_prompt_leaves_room_for_the_prefix),
        cmocka_unit_test(a_choice_is_returned_once_whatever_ends_it),
        cmocka_unit_test(a_draft_has_no_part_of_a_stop_string),
        cmocka_unit_test(each_sentence_of_a_document_is_screened_and_detailed),
        cmocka_unit_test(jobs_share_the_lists_of_their_pattern),
        cmocka_unit_test(every_family_keeps_to_a_grammar),
        cmocka_unit_test(a_grammar_may_need_a_character_of_several_tokens),
        cmocka_unit_test(a_grammar_that_is_too_slow_fails_its_request),
        cmocka_unit_test(what_cannot_be_met_is_refused),
        cmocka_unit_test(sizes_have_limits),
    };
    return cmocka_run_group_tests_name("constraints", tests, start, stop);
}
