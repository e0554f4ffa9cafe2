/* The known start of an output is read in one pass, with the bits that steps would give it. */
#include "engine/models/generator.h"
#include "engine/runtime/stats.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

enum {
    FREE_TOKENS = 6,
    MOST_JOBS = 4,
};

typedef struct {
    const char *name;
    const char *parameters;
    size_t forced;              /* tokens that come before the prefix */
    size_t prefixes[MOST_JOBS]; /* their lengths, longest first */
} Case;

static const Case cases[] = {
    {"t5", "", 0, {300, 256, 30, 1}},
    {"bart", "", 0, {150, 25, 2, 1}},
    {"m2m100", "\"source_lang\": \"en\", \"target_lang\": \"fr\",", 1, {150, 25, 2, 1}},
    {"gpt2", "", 0, {270, 25, 2, 1}},
    {"llama", "", 0, {600, 257, 30, 1}},
};

typedef struct {
    const Case *test;
    Model *model;
    Scheduler *scheduler;
    Buffer banned; /* as JSON */
} Subject;

/* Bans all but a few whole words, whose text gives the same tokens when it is read again. */
static Buffer ban_most_tokens(const Generator *generator)
{
    static const char *const words[] = {" the", " a", " and", " of", " to", " in", " is", " we"};
    Error err;
    TokenList kept = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const size_t before = kept.count;
        assert_ok(tokenizer_encode(generator->tokenizer, words[i], strlen(words[i]),
                                   &(EncodeOptions){.bare = true}, &kept, NULL, &err),
                  err);
        if (kept.count > before + 1)
            kept.count = before;
    }
    assert_true(kept.count > 1);
    Buffer banned = {0};
    for (Token id = 0; (size_t)id < generator->vocabulary; id++) {
        if (!token_list_has(&kept, id))
            buffer_printf(&banned, "%s[%d]", banned.size ? "," : "", id);
    }
    token_list_free(&kept);
    return banned;
}

/* A draw depends on the seed and the position, so it is the same after a prefix. */
static Job *submit(const Subject *subject, const Sequence *whole, size_t prefix)
{
    const Case *test = subject->test;
    size_t size = 0;
    for (size_t i = 0; whole && i < test->forced + prefix; i++)
        size += whole->details.items[i].text_size;
    const size_t length = (whole ? 0 : test->forced + prefix) + FREE_TOKENS;
    Buffer body = {0};
    buffer_printf(&body,
                  "{\"text_input\": \"the house is\", \"parameters\": {%s \"details\": true, "
                  "\"do_sample\": true, \"seed\": 1, \"temperature\": 20, \"top_k\": 0, "
                  "\"forced_eos_token_id\": [], \"bad_words_ids\": [%s], "
                  "\"min_new_tokens\": %zu, \"max_new_tokens\": %zu, \"target_prefix\": \"%.*s\"}}",
                  test->parameters, buffer_text(&subject->banned), length, length, (int)size,
                  whole ? buffer_text(&whole->text) : "");
    Job *job = submit_json(subject->scheduler, subject->model, buffer_text(&body), false);
    buffer_free(&body);
    return job;
}

static void assert_continues(Job *job, const Sequence *whole, size_t given)
{
    const Sequence *sequence = awaited(job)->sequences;
    assert_int_equal(sequence->tokens.count, given + FREE_TOKENS);
    assert_memory_equal(sequence->tokens.ids, whole->tokens.ids,
                        sequence->tokens.count * sizeof(Token));
    for (size_t i = 0; i < sequence->tokens.count; i++) {
        const float expected = i < given ? 0 : whole->details.items[i].log_probability;
        assert_memory_equal(&sequence->details.items[i].log_probability, &expected,
                            sizeof expected);
    }
    job_release(job);
}

static void check_case(const Case *test, bool int8)
{
    const SchedulerOptions options = roomy_options();
    Checkpoint checkpoint =
        checkpoint_open_with(test->name, (ModelOptions){.kernels = options.kernels, .int8 = int8});
    ModelStats stats = {0};
    checkpoint.model->stats = &stats;
    Subject subject = {test, checkpoint.model, start_scheduler(options),
                       ban_most_tokens(model_generator(checkpoint.model, &(Error){0}))};
    Job *stepped = submit(&subject, NULL, test->prefixes[0]);
    const Sequence *whole = awaited(stepped)->sequences;

    for (size_t i = 0; i < MOST_JOBS; i++) {
        const uint64_t rows_before = stats.batch_rows.sum;
        const size_t prefix = test->prefixes[i];
        assert_continues(submit(&subject, whole, prefix), whole, test->forced + prefix);
        assert_int_equal(stats.batch_rows.sum - rows_before, FREE_TOKENS);
    }

    Hold hold;
    Job *together[MOST_JOBS];
    hold_lane(&hold, subject.scheduler, subject.model, 2);
    for (size_t i = 0; i < MOST_JOBS; i++)
        together[i] = submit(&subject, whole, test->prefixes[i]);
    release_lane(&hold);
    for (size_t i = 0; i < MOST_JOBS; i++)
        assert_continues(together[i], whole, test->forced + test->prefixes[i]);

    job_release(hold.job);
    job_release(stepped);
    scheduler_stop(subject.scheduler);
    buffer_free(&subject.banned);
    checkpoint_close(&checkpoint);
}

static void a_prefix_takes_no_steps_and_changes_no_bits(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case(&cases[i], false);
        check_case(&cases[i], true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_takes_no_steps_and_changes_no_bits),
    };
    return cmocka_run_group_tests_name("prefix", tests, NULL, NULL);
}
