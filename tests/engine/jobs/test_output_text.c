/* The text of a continuation, and of the tokens that it could have had. */
#include "engine/models/generator.h"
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

static void llama_keeps_the_space_that_was_written(void **state)
{
    static const char *const cases[][2] = {
        {"'target_prefix': ' the'", " the"},
        {"'target_prefix': 'the'", "the"},
        {"'target_prefix': ' the house ', 'stop': 'e'", " the house "},
        {"'choices': [' the a', ' the the']", " the "},
        {"'choices': ['the a', 'the the']", "the "},
    };
    Checkpoint llama = checkpoint_open("llama", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Job *job = run_stream(*state, llama.model,
                              "{'text_input': 'The house is', 'parameters': {'max_tokens': 6, %s}}",
                              cases[i][0]);
        const char *text = buffer_text(&awaited(job)->sequences[0].text);
        require(span_starts_with(span_of(text), span_of(cases[i][1])), "%s gave '%s'", cases[i][0],
                text);
        job_release(job);
    }
    checkpoint_close(&llama);
}

static void only_a_prompt_with_text_is_followed_by_a_space(void **state)
{
    static const char *const cases[][3] = {
        {"The house", "", " the"}, {"", "", "the"}, {"The house", ", 'stop': ' t'", ""}};
    Error err;
    Checkpoint llama = checkpoint_open("llama", kernels_available(0));
    TokenList the = {0};
    assert_ok(tokenizer_encode(model_generator(llama.model, NULL)->tokenizer, "the", 3,
                               &(EncodeOptions){.bare = true}, &the, NULL, &err),
              err);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Job *job = run_stream(*state, llama.model,
                              "{'text_input': '%s', 'parameters': {'max_tokens': 1, "
                              "'forced_eos_token_id': %d%s}}",
                              cases[i][0], the.ids[0], cases[i][1]);
        assert_string_equal(buffer_text(&awaited(job)->sequences[0].text), cases[i][2]);
        job_release(job);
    }
    token_list_free(&the);
    checkpoint_close(&llama);
}

/* Gives how many of its tokens are among their steps' likeliest. */
static size_t check_top_tokens(const Sequence *sequence)
{
    size_t found = 0;
    const char *text = buffer_text(&sequence->text);
    for (size_t i = 0; i < sequence->details.count; i++) {
        const TokenDetail *detail = &sequence->details.items[i];
        assert_int_equal(detail->top_count, 20);
        for (const TopToken *top = detail->top; top < detail->top + 20; top++) {
            assert_true(top == detail->top || top[-1].log_probability >= top->log_probability);
            assert_false(span_equals(top->text, span_of(" the")));
            if (top->id != sequence->tokens.ids[i])
                continue;
            found++;
            assert_true(top->log_probability == detail->log_probability);
            assert_true(span_equals(top->text, (Span){text, detail->text_size}));
        }
        text += detail->text_size;
    }
    return found;
}

static void top_tokens_agree_with_the_chosen_and_change_nothing(void **state)
{
    static const char body[] = "{'text_input': 'The house', 'parameters': {'max_tokens': 12, "
                               "'bad_words': 'the', 'forced_eos_token_id': null, %s%s}}";
    static const char *const names[] = {"t5", "marian"};
    static const char *const searches[] = {"'num_beams': 1",
                                           "'num_beams': 4, 'num_return_sequences': 4",
                                           "'do_sample': true, 'seed': 3, 'top_k': 5"};
    for (size_t i = 0; i < COUNT_OF(names) * COUNT_OF(searches); i++) {
        Checkpoint checkpoint = checkpoint_open(names[i % COUNT_OF(names)], kernels_available(0));
        const char *search = searches[i / COUNT_OF(names)];
        Job *plain = run_stream(*state, checkpoint.model, body, search, "");
        Job *job = run_stream(*state, checkpoint.model, body, search, ", 'top_logprobs': 20");
        for (size_t rank = 0; rank < awaited(job)->sequence_count; rank++) {
            const Sequence *sequence = &awaited(job)->sequences[rank];
            assert_int_equal(check_top_tokens(sequence), sequence->tokens.count);
            assert_true(sequence->score == awaited(plain)->sequences[rank].score);
        }
        job_release(plain);
        job_release(job);
        checkpoint_close(&checkpoint);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(llama_keeps_the_space_that_was_written),
        cmocka_unit_test(only_a_prompt_with_text_is_followed_by_a_space),
        cmocka_unit_test(top_tokens_agree_with_the_chosen_and_change_nothing),
    };
    return cmocka_run_group_tests_name("output text", tests, start, stop);
}
