#include "tests/support/generating.h"
#include "tests/support/testing.h"

#define WITH(parameters) "{\"text_input\": \"good day\", \"parameters\": {" parameters "}}"

static const struct {
    const char *checkpoint;
    const char *body;
    const char *message;
} refusals[] = {
    {"t5", WITH("\"beams\": 2"), "unknown parameter 'beams'"},
    {"t5", WITH("\"Num_Beams\": 2"), "write it as 'num_beams'"},
    {"t5", WITH("\"num_beams\": \"4\""), "'num_beams' must be an integer, not a string"},
    {"t5", WITH("\"num_beams\": 2.5"), "'num_beams' must be an integer from 1 to 256, not 2.5"},
    {"t5", WITH("\"num_return_sequences\": 2"), "'num_beams' must be at least that"},
    {"t5", WITH("\"seed\": 1.5"), "'seed' must be an integer"},
    {"t5", WITH("\"seed\": 1e20"), "'seed' must be an integer of up to 64 bits"},
    {"t5", WITH("\"top_logprobs\": 21"), "from 0 to 20"},
    {"t5", WITH("\"max_completion_tokens\": 5, \"max_tokens\": 6"), "differ"},
    {"t5", WITH("\"max_new_tokens\": 5, \"max_tokens\": 6"), "differ"},
    {"t5", WITH("\"repetition_penalty\": 0"), "'repetition_penalty' must be from"},
    {"t5", WITH("\"early_stopping\": \"soon\""), "true, false or \"never\""},
    {"t5", WITH("\"eos_token_id\": [1, 99999]"), "'eos_token_id' has the id 99999"},
    {"t5", WITH("\"bad_words_ids\": [5]"), "a list of lists"},
    {"t5", WITH("\"num_beam_groups\": 2"), "'num_beam_groups' is not supported"},
    {"t5", WITH("\"do_sample\": true, \"temperature\": 0"), "set 'do_sample' to false"},
    {"t5", WITH("\"stop\": [\".\", 7]"), "'stop' must be a string or a list of strings"},
    {"t5", WITH("\"split\": \"words\""), "'split' must be \"sentences\""},
    {"t5", WITH("\"target_lang\": \"de\""), "no language codes"},
    {"t5", "{\"input_ids\": [4], \"parameters\": []}", "'parameters' must be an object"},
    {"t5", "{\"input_ids\": []}", "no tokens"},
    {"flan-t5", "{\"input_ids\": [4, -1]}", "id -1 is out of range for a vocabulary of 100"},
    {"flan-t5", "{\"input_ids\": [100]}", "id 100 is out of range"},
    {"flan-t5", WITH(""), "send 'input_ids'"},
    {"gpt2", WITH("\"max_length\": 2"), "counts a prompt"},
    {"mbart50", WITH("\"target_lang\": \"de_DE\""), "needs 'source_lang'"},
    {"nllb", WITH("\"target_lang\": \"deu_Latn\""), "needs 'source_lang'"},
    {"m2m100", WITH("\"source_lang\": \"en\""), "target_lang"},
    {"m2m100", WITH("\"source_lang\": \"en\", \"target_lang\": \"german\""), "de, "},
    {"mbart", WITH("\"source_lang\": \"en\", \"target_lang\": \"ro_RO\""), "en_XX"},
};

static void each_is_refused_with_its_cause(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        Checkpoint checkpoint = checkpoint_open(refusals[i].checkpoint, kernels_available(0));
        Error err;
        require(!job_from_json(checkpoint.model, refusals[i].body, false, &err), "%s was accepted",
                refusals[i].body);
        assert_contains(err.message, refusals[i].message);
        assert_true(err.code == ERR_INVALID || err.code == ERR_UNSUPPORTED);
        checkpoint_close(&checkpoint);
    }
}

static void a_long_input_is_refused_or_cut(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint bart = checkpoint_open("bart", kernels_available(0));
    cJSON *body = cJSON_Parse("{\"input_ids\": [], \"parameters\": {}}");
    for (int i = 0; i < 201; i++)
        cJSON_AddItemToArray(cJSON_GetObjectItem(body, "input_ids"), cJSON_CreateNumber(9));
    Error err;
    assert_refused(job_from_body(bart.model, body, false, &err), err, ERR_INVALID,
                   "201 tokens, and the limit is 200");

    /* With no length set and no way to end, it then fills the decoder's positions too. */
    cJSON *parameters = cJSON_GetObjectItem(body, "parameters");
    cJSON_AddTrueToObject(parameters, "truncate");
    cJSON_AddNullToObject(parameters, "eos_token_id");
    Job *job = submit_body(scheduler, bart.model, body, false);
    assert_true(awaited(job)->truncated);
    assert_int_equal(awaited(job)->input_tokens, 200);
    assert_int_equal(awaited(job)->output_tokens, 200);
    assert_int_equal(awaited(job)->sequences[0].finish_reason, FINISH_LENGTH);
    job_release(job);
    cJSON_Delete(body);
    checkpoint_close(&bart);
    scheduler_stop(scheduler);
}

/* The body is `start`, `count` copies of `repeated`, and `end`. */
static Job *job_with_repeats(Model *model, const char *start, const char *repeated, int count,
                             const char *end, Error *err)
{
    Buffer body = {0};
    buffer_append_text(&body, start);
    for (int i = 0; i < count; i++)
        buffer_append_text(&body, repeated);
    buffer_append_text(&body, end);
    Job *job = job_from_json(model, body.data, false, err);
    buffer_free(&body);
    return job;
}

static void what_would_multiply_the_work_has_a_limit(void **state)
{
    (void)state;
    static const char prefixed[] =
        "{\"text_input\": \"A day.\", \"parameters\": {\"truncate\": true,"
        "\"split\": \"sentences\", \"prefix\": \"";
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    Error err;
    assert_refused(job_with_repeats(t5.model, prefixed, "the ", 1025, "\"}}", &err), err,
                   ERR_INVALID, "'prefix' has 4100 bytes");
    assert_refused(job_with_repeats(t5.model, prefixed, "the ", 600, "\"}}", &err), err,
                   ERR_INVALID, "leaves no room");
    assert_refused(job_with_repeats(
                       t5.model, "{\"parameters\": {\"split\": \"sentences\"}, \"text_input\": \"",
                       "a\\n\\n", MAX_SEARCHES + 1, "\"}", &err),
                   err, ERR_INVALID, "up to 100000 inputs");
    assert_refused(job_with_repeats(t5.model,
                                    "{\"input_ids\": [4], \"parameters\": {\"bad_words_ids\": [",
                                    "[5],", 70000, "[5]]}}", &err),
                   err, ERR_INVALID, "'bad_words_ids' is too long");
    checkpoint_close(&t5);
}

static void a_cut_prompt_leaves_room_for_the_output(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    Error err;
    Job *job = job_with_repeats(
        gpt2.model, "{\"input_ids\": [", "9,", 400,
        "9], \"parameters\": {\"truncate\": true, \"min_new_tokens\": 20, \"max_new_tokens\": 20}}",
        &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    /* There are 320 positions, and the last token needs none. */
    assert_int_equal(awaited(job)->input_tokens, 301);
    assert_int_equal(awaited(job)->output_tokens, 20);
    job_release(job);
    checkpoint_close(&gpt2);
    scheduler_stop(scheduler);
}

static void the_target_language_comes_first_whatever_ends_the_output(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint m2m100 = checkpoint_open("m2m100", kernels_available(0));
    cJSON *body = cJSON_Duplicate(m2m100.cases->child, true);
    cJSON_AddNullToObject(cJSON_GetObjectItem(body, "parameters"), "eos_token_id");
    Job *job = submit_body(scheduler, m2m100.model, body, false);
    const cJSON *expected = json_get(json_get(body, "sequences")->child, "token_ids");
    assert_int_equal(awaited(job)->sequences[0].tokens.ids[0], expected->child->valueint);
    job_release(job);
    cJSON_Delete(body);
    checkpoint_close(&m2m100);
    scheduler_stop(scheduler);
}

static void a_dead_end_fails_only_its_own_request(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 10);
    Job *job = submit_json(scheduler, t5.model,
                           WITH("\"forced_bos_token_id\": 5, \"suppress_tokens\": [5]"), false);
    release_lane(&hold);
    Error err;
    assert_refused(job_wait(job, &err), err, ERR_INVALID, "ban every token at step 1");
    assert_int_equal(awaited(hold.job)->output_tokens, 10);
    job_release(job);
    job_release(hold.job);
    checkpoint_close(&t5);
    scheduler_stop(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_refused_with_its_cause),
        cmocka_unit_test(a_long_input_is_refused_or_cut),
        cmocka_unit_test(what_would_multiply_the_work_has_a_limit),
        cmocka_unit_test(a_cut_prompt_leaves_room_for_the_output),
        cmocka_unit_test(the_target_language_comes_first_whatever_ends_the_output),
        cmocka_unit_test(a_dead_end_fails_only_its_own_request),
    };
    return cmocka_run_group_tests_name("bad requests", tests, NULL, NULL);
}
