/* Where an output or a prompt is cut, and what the result then says. */
#include <stdio.h>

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

/* Releases the job. */
static void assert_ends(Job *job, size_t tokens, FinishReason reason)
{
    const GenerationResult *result = awaited(job);
    for (size_t i = 0; i < result->sequence_count; i++) {
        assert_int_equal(result->sequences[i].tokens.count, tokens);
        assert_int_equal(result->sequences[i].finish_reason, reason);
    }
    job_release(job);
}

static void a_forced_eos_is_a_cut(void **state)
{
    static const char *const searches[] = {
        "'num_beams': 1",
        "'num_beams': 3, 'num_return_sequences': 3",
        "'do_sample': true, 'seed': 1, 'num_return_sequences': 3",
        "'do_sample': true, 'seed': 1, 'num_beams': 3",
        "'force_words': 'a'",
    };
    Checkpoint marian = checkpoint_open("marian", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        Job *job = run_stream(*state, marian.model,
                              "{'text_input': 'The house', 'parameters': {'min_new_tokens': 3, "
                              "'max_new_tokens': 4, %s}}",
                              searches[i]);
        assert_int_equal(awaited(job)->sequences[0].tokens.ids[3], 0);
        assert_ends(job, 4, FINISH_LENGTH);
    }
    checkpoint_close(&marian);
}

/* The dictionary has "cat" as K AE1 T. */
static void an_eos_that_was_chosen_at_the_limit_is_no_cut(void **state)
{
    static const char body[] = "{'text_input': '%s', 'parameters': {'max_new_tokens': %d, %s%s}}";
    Error err;
    Model *model =
        model_load("config/pronounce", &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(model, err);
    Job *whole = run_stream(*state, model, body, "cat", 4, "'num_beams': 4", "");
    char forces[40];
    snprintf(forces, sizeof forces, "'forced_eos_token_id': %d",
             awaited(whole)->sequences[0].tokens.ids[3]);
    assert_ends(whole, 4, FINISH_EOS);
    assert_ends(run_stream(*state, model, body, "cat", 3, "'num_beams': 4", ""), 3, FINISH_LENGTH);
    assert_ends(run_stream(*state, model, body, "cat", 3, forces, ""), 3, FINISH_LENGTH);
    assert_ends(run_stream(*state, model, body, "cat", 4, forces, ", 'choices': 'K AE1 T'"), 4,
                FINISH_EOS);

    static const char splits[] = ", 'split': 'sentences', 'num_beams': 1";
    assert_ends(run_stream(*state, model, body, "cat\\n\\ncat", 6, forces, splits), 8, FINISH_EOS);
    assert_ends(run_stream(*state, model, body, "cat\\n\\ninformation\\n\\ncat", 6, forces, splits),
                14, FINISH_LENGTH);
    model_release(model);
}

/* The fixture has 320 positions, and the last token needs none. */
static void a_length_past_the_positions_runs_to_the_last(void **state)
{
    static const char *const names[] = {"max_tokens", "max_completion_tokens", "max_length"};
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ends(run_stream(*state, gpt2.model,
                               "{'input_ids': [5, 6, 7], 'parameters': {'%s': 2000, "
                               "'ignore_eos': true}}",
                               names[i]),
                    318, FINISH_LENGTH);
    checkpoint_close(&gpt2);
}

static void a_default_length_shrinks_to_the_budget(void **state)
{
    (void)state;
    static const char body[] = "{\"input_ids\": [5, 6], \"parameters\": {\"num_beams\": 4}}";
    SchedulerOptions options = roomy_options();
    options.memory_budget = MEBIBYTE / 2;
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint llama = checkpoint_open_configured("llama", "{'max_length': 131072}");
    Job *alone = submit_json(scheduler, llama.model, body, false);
    assert_int_equal(awaited(alone)->sequences[0].finish_reason, FINISH_LENGTH);
    assert_in_range(awaited(alone)->output_tokens, 50, 511);

    Job *crowd[3];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = submit_json(scheduler, llama.model, body, false);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        assert_same_result(awaited(crowd[i]), awaited(alone));
        job_release(crowd[i]);
    }

    Error err;
    Job *asked = job_from_json(
        llama.model,
        "{\"input_ids\": [5], \"parameters\": {\"num_beams\": 4, \"max_tokens\": 600}}", false,
        &err);
    assert_ok(asked, err);
    assert_refused(scheduler_submit(scheduler, asked, NULL, NULL, &err), err, ERR_INVALID,
                   "--memory-budget");
    job_release(asked);
    job_release(alone);
    checkpoint_close(&llama);
    scheduler_stop(scheduler);
}

/* `cut` is a body's input and some of its parameters, and `kept` is an input. */
static void assert_cut_to(Scheduler *scheduler, const char *name, const char *const cut[2],
                          const char *kept)
{
    static const char body[] = "{%s, 'parameters': {'max_tokens': 5, 'truncate': true%s}}";
    Checkpoint checkpoint = checkpoint_open_with(
        name, (ModelOptions){.kernels = kernels_available(0), .limits.input_tokens = 4});
    Job *jobs[] = {run_stream(scheduler, checkpoint.model, body, cut[0], cut[1]),
                   run_stream(scheduler, checkpoint.model, body, kept, "")};
    assert_true(awaited(jobs[0])->truncated);
    assert_false(awaited(jobs[1])->truncated);
    assert_int_equal(awaited(jobs[0])->input_tokens, 4);
    assert_same_result(awaited(jobs[0]), awaited(jobs[1]));
    job_release(jobs[0]);
    job_release(jobs[1]);
    checkpoint_close(&checkpoint);
}

/* Llama's BOS is 1, and each of these words is one token. */
static void a_prompt_loses_its_start(void **state)
{
    static const struct {
        const char *checkpoint;
        const char *cut[2];
        const char *kept;
    } cases[] = {
        {"gpt2", {"'input_ids': [5, 6, 7, 8, 9, 10]", ""}, "'input_ids': [7, 8, 9, 10]"},
        {"llama", {"'input_ids': [1, 6, 7, 8, 9, 10]", ""}, "'input_ids': [1, 8, 9, 10]"},
        {"llama", {"'text_input': 'a a a a the a the'", ""}, "'text_input': 'the a the'"},
        {"llama",
         {"'text_input': ' a a a a the a'", ", 'prefix': 'the'"},
         "'text_input': 'the the a'"},
        {"gpt2",
         {"'text_input': ' a a a a the a the'", ", 'prefix': ' the'"},
         "'text_input': ' the the a the'"},
        {"t5", {"'input_ids': [5, 6, 7, 8, 9, 10]", ""}, "'input_ids': [5, 6, 7, 8]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_cut_to(*state, cases[i].checkpoint, cases[i].cut, cases[i].kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forced_eos_is_a_cut),
        cmocka_unit_test(an_eos_that_was_chosen_at_the_limit_is_no_cut),
        cmocka_unit_test(a_length_past_the_positions_runs_to_the_last),
        cmocka_unit_test(a_default_length_shrinks_to_the_budget),
        cmocka_unit_test(a_prompt_loses_its_start),
    };
    return cmocka_run_group_tests_name("lengths", tests, start, stop);
}
