/* What a conversation's earlier turns leave for its later ones. */
#include "engine/base/buffer.h"
#include "engine/runtime/task.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

enum {
    SPAN = 16,
    REPLY = 40,
    MOST_TOKENS = 600,
};

typedef struct {
    Token ids[MOST_TOKENS];
    size_t count;
} Prompt;

/* A generating job's plan, but for wanting the history. */
typedef struct {
    Plan plan; /* first, so that the job leads back here */
    const Plan *original;
    size_t cached_tokens;
} Turn;

static void describe(const Job *job, size_t index, Work *work)
{
    ((const Turn *)job->plan)->original->describe(job, index, work);
    work->wants = WANT_HISTORY;
}

static bool progress(Task *task, Error *err)
{
    Turn *turn = (Turn *)task->job->plan;
    turn->cached_tokens = task->work.cached_tokens;
    return turn->original->progress(task, err);
}

static void add_tokens(Prompt *prompt, size_t count, size_t seed)
{
    for (size_t i = 0; i < count; i++)
        prompt->ids[prompt->count++] = (Token)(3 + (i * i + seed * (i + 1)) % 90);
}

static Job *make_job(Model *model, const Prompt *prompt, int beams)
{
    Buffer body = {0};
    for (size_t i = 0; i < prompt->count; i++)
        buffer_printf(&body, "%s%d", i ? "," : "{\"input_ids\":[", prompt->ids[i]);
    buffer_printf(&body,
                  "],\"parameters\":{\"num_beams\":%d,\"min_new_tokens\":%d,"
                  "\"max_new_tokens\":%d}}",
                  beams, REPLY, REPLY);
    Error err;
    Job *job = job_from_json(model, buffer_text(&body), false, &err);
    assert_ok(job, err);
    buffer_free(&body);
    return job;
}

/* Checks that the history changes no bit of the reply, which joins the prompt. Gives the tokens
 * that were not read again. */
static size_t take_turn(Scheduler *scheduler, Model *model, Prompt *prompt, int beams,
                        uint64_t owner)
{
    Error err;
    Job *cold = make_job(model, prompt, beams);
    Job *warm = make_job(model, prompt, beams);
    Turn turn = {.plan = *warm->plan, .original = warm->plan};
    turn.plan.describe = describe;
    turn.plan.progress = progress;
    warm->plan = &turn.plan;
    job_set_owner(warm, owner);
    assert_ok(scheduler_submit(scheduler, warm, NULL, NULL, &err), err);
    const GenerationResult *result = awaited(warm);
    /* The lane has let go of the first job, and so of its plan, before it ends the second. */
    assert_ok(scheduler_submit(scheduler, cold, NULL, NULL, &err), err);
    assert_same_result(result, awaited(cold));

    const TokenList *reply = &result->sequences->tokens;
    memcpy(prompt->ids + prompt->count, reply->ids, reply->count * sizeof *reply->ids);
    prompt->count += reply->count;
    job_release(cold);
    job_release(warm);
    return turn.cached_tokens;
}

static void converse(Scheduler *scheduler, Model *model)
{
    Prompt prompt = {0};
    add_tokens(&prompt, 70, 1);
    assert_int_equal(take_turn(scheduler, model, &prompt, 1, 0), 0);

    /* A greedy reply is kept too, but for its last token, which no step read. */
    size_t kept = prompt.count - 1;
    add_tokens(&prompt, 21, 2);
    assert_int_equal(take_turn(scheduler, model, &prompt, 3, 0), kept / SPAN * SPAN);

    kept = prompt.count - REPLY - 1;
    add_tokens(&prompt, 5, 3);
    assert_int_equal(take_turn(scheduler, model, &prompt, 1, 0), kept / SPAN * SPAN);

    prompt.ids[2 * SPAN + 3]++;
    assert_int_equal(take_turn(scheduler, model, &prompt, 1, 0), 2 * SPAN);
}

static void earlier_turns_are_not_read_again_and_change_no_bit(void **state)
{
    (void)state;
    static const char *const names[] = {"gpt2", "llama", "gemma3"};
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
            Checkpoint checkpoint = checkpoint_open_with(
                names[i / 2], (ModelOptions){.kernels = options.kernels, .int8 = i % 2});
            converse(scheduler, checkpoint.model);
            checkpoint_close(&checkpoint);
        }
        scheduler_stop(scheduler);
    }
}

static size_t start_anew(Scheduler *scheduler, Model *model, size_t seed, uint64_t owner)
{
    Prompt prompt = {0};
    add_tokens(&prompt, 4 * SPAN + 1, seed);
    return take_turn(scheduler, model, &prompt, 1, owner);
}

static void owners_and_models_share_nothing(void **state)
{
    (void)state;
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint first = checkpoint_open("llama", options.kernels);
    Checkpoint second = checkpoint_open("llama", options.kernels);
    assert_int_equal(start_anew(scheduler, first.model, 1, 7), 0);
    assert_int_equal(start_anew(scheduler, first.model, 1, 8), 0);
    assert_int_equal(start_anew(scheduler, second.model, 1, 7), 0);
    assert_int_equal(start_anew(scheduler, first.model, 1, 7), 4 * SPAN);

    scheduler_evict(scheduler, first.model);
    assert_int_equal(start_anew(scheduler, first.model, 1, 7), 0);
    assert_int_equal(start_anew(scheduler, second.model, 1, 7), 4 * SPAN);
    scheduler_stop(scheduler);
    checkpoint_close(&second);
    checkpoint_close(&first);
}

static void the_oldest_make_way_within_the_budget(void **state)
{
    (void)state;
    SchedulerOptions options = roomy_options();
    options.memory_budget = MEBIBYTE;
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint checkpoint = checkpoint_open("llama", options.kernels);
    for (size_t seed = 0; seed < 30; seed++) {
        assert_int_equal(start_anew(scheduler, checkpoint.model, seed, 0), 0);
        assert_in_range(scheduler_load(scheduler).memory.allocated, 1, MEBIBYTE);
    }
    assert_int_equal(start_anew(scheduler, checkpoint.model, 29, 0), 4 * SPAN);
    assert_int_equal(start_anew(scheduler, checkpoint.model, 0, 0), 0);
    scheduler_stop(scheduler);
    checkpoint_close(&checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(earlier_turns_are_not_read_again_and_change_no_bit),
        cmocka_unit_test(owners_and_models_share_nothing),
        cmocka_unit_test(the_oldest_make_way_within_the_budget),
    };
    return cmocka_run_group_tests_name("history", tests, NULL, NULL);
}
