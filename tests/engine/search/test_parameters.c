/* Parameters as clients send them, and as checkpoints are published with them. */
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

static void assert_same_jobs(Job *a, Job *b)
{
    assert_same_result(awaited(a), awaited(b));
    job_release(a);
    job_release(b);
}

static void other_clients_names_mean_the_same(void **state)
{
    static const char body[] = "{'input_ids': [5, 17, 40], 'parameters': {%s}}";
    static const char *const cases[][3] = {
        {"gpt2", "'max_completion_tokens': 3", "'max_new_tokens': 3"},
        {"gpt2", "'max_tokens': 30, 'min_tokens': 30", "'max_tokens': 30, 'min_new_tokens': 30"},
        {"gpt2", "'max_tokens': 30, 'stop_words': ['e']", "'max_tokens': 30, 'stop': 'e'"},
        {"gpt2", "'max_tokens': 30, 'end_id': 2, 'pad_id': 2",
         "'max_tokens': 30, 'eos_token_id': 2"},
        {"gpt2", "'max_tokens': 90, 'ignore_eos': true", "'max_tokens': 90, 'eos_token_id': null"},
        {"t5", "'max_tokens': 90, 'ignore_eos': true", "'max_tokens': 90, 'eos_token_id': null"},
        {"flan-t5", "'max_tokens': 9, 'stop_words': '', 'bad_words': ''", "'max_tokens': 9"},
        {"flan-t5", "'max_tokens': 9, 'stop_words': [''], 'bad_words': ['']", "'max_tokens': 9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Checkpoint checkpoint = checkpoint_open(cases[i][0], kernels_available(0));
        assert_same_jobs(run_stream(*state, checkpoint.model, body, cases[i][1]),
                         run_stream(*state, checkpoint.model, body, cases[i][2]));
        checkpoint_close(&checkpoint);
    }
}

static void each_seed_has_its_own_samples(void **state)
{
    static const char body[] = "{'input_ids': [5], 'parameters': {'do_sample': true, "
                               "'temperature': 9, 'max_tokens': 9, 'seed': %s}}";
    static const char *const seeds[] = {"0",
                                        "1",
                                        "-1",
                                        "-2",
                                        "9007199254740992",
                                        "9223372036854775807",
                                        "-9223372036854775808",
                                        "18446744073709551615"};
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    float scores[COUNT_OF(seeds)];
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        Job *job = run_stream(*state, gpt2.model, body, seeds[i]);
        scores[i] = awaited(job)->sequences[0].score;
        for (size_t other = 0; other < i; other++)
            assert_true(scores[other] != scores[i]);
        assert_same_jobs(job, run_stream(*state, gpt2.model, body, seeds[i]));
    }
    checkpoint_close(&gpt2);
}

static void checkpoints_old_keys_count_as_in_transformers(void **state)
{
    static const char body[] = "{'input_ids': [5, 17], 'parameters': {'max_tokens': 4}}";
    static const char *const cases[][3] = {
        {"gpt2", "{'bos_token_id': -1, 'eos_token_id': [-1, 3]}", "{'eos_token_id': 3}"},
        {"gpt2", "{'stop_words': 'e', 'end_id': -7, 'seed': 'x', 'top_logprobs': 2}", "{}"},
        {"bart",
         "{'force_bos_token_to_be_generated': true, 'bos_token_id': 9, '_from_model_config': true}",
         "{'bos_token_id': 9, 'forced_bos_token_id': 9}"},
        {"bart", "{'force_bos_token_to_be_generated': true, 'bos_token_id': 9}",
         "{'bos_token_id': 9}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Checkpoint old = checkpoint_open_configured(cases[i][0], cases[i][1]);
        Checkpoint plain = checkpoint_open_configured(cases[i][0], cases[i][2]);
        assert_same_jobs(run_stream(*state, old.model, body),
                         run_stream(*state, plain.model, body));
        checkpoint_close(&old);
        checkpoint_close(&plain);
    }
}

static Token first_token(Job *job)
{
    const Token token = awaited(job)->sequences[0].tokens.ids[0];
    job_release(job);
    return token;
}

/* The fixture's tokenizer is saved with "en_XX" as its source. */
static void a_saved_source_language_counts_only_for_one_pair(void **state)
{
    static const char body[] = "{'text_input': 'The house', 'parameters': {'max_tokens': 4%s}}";
    static const struct {
        const char *target;
        bool has_default;
    } cases[] = {{", 'source_lang': 'en_XX', 'target_lang': 'de_DE'", true},
                 {", 'source_lang': 'de_DE', 'target_lang': 'en_XX'", false}};
    Checkpoint any = checkpoint_open("mbart50", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer config = {0};
        buffer_printf(&config,
                      "{'decoder_start_token_id': 2, 'eos_token_id': 2, 'forced_bos_token_id': %d}",
                      first_token(run_stream(*state, any.model, body, cases[i].target)));
        Checkpoint tuned = checkpoint_open_configured("mbart50", config.data);
        Error err;
        if (cases[i].has_default)
            assert_same_jobs(run_stream(*state, tuned.model, body, ""),
                             run_stream(*state, tuned.model, body, cases[i].target));
        else
            assert_refused(job_from_json(tuned.model, "{\"text_input\": \"a\"}", false, &err), err,
                           ERR_INVALID, "needs 'source_lang'");
        checkpoint_close(&tuned);
        buffer_free(&config);
    }
    checkpoint_close(&any);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_clients_names_mean_the_same),
        cmocka_unit_test(each_seed_has_its_own_samples),
        cmocka_unit_test(checkpoints_old_keys_count_as_in_transformers),
        cmocka_unit_test(a_saved_source_language_counts_only_for_one_pair),
    };
    return cmocka_run_group_tests_name("parameters", tests, start, stop);
}
