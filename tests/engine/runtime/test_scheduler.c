#include "tests/support/generating.h"
#include "tests/support/simulated_time.h"
#include "tests/support/testing.h"

#define SHORT "{\"input_ids\": [5, 6], \"parameters\": {\"max_new_tokens\": 3}}"
#define WIDE "{\"input_ids\": [5, 6], \"parameters\": {\"max_new_tokens\": 3, \"num_beams\": 4}}"

static Checkpoint t5;

static int load(void **state)
{
    (void)state;
    t5 = checkpoint_open("t5", kernels_available(0));
    return 0;
}

static int unload(void **state)
{
    (void)state;
    checkpoint_close(&t5);
    return 0;
}

static Scheduler *start_narrow(size_t rows, size_t max_queue)
{
    SchedulerOptions options = simulated_options();
    options.max_batch_rows = rows;
    options.max_queue = max_queue;
    return start_scheduler(options);
}

static void assert_load(Scheduler *scheduler, size_t running, size_t queued)
{
    const SchedulerLoad load = scheduler_load(scheduler);
    assert_int_equal(load.running, running);
    assert_int_equal(load.queued, queued);
}

static void one_more_than_the_queue_holds_is_refused(void **state)
{
    (void)state;
    Scheduler *scheduler = start_narrow(2, 1);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 5);
    Job *beside = submit_json(scheduler, t5.model, SHORT, false);
    Job *waiting = submit_json(scheduler, t5.model, SHORT, false);
    Error err;
    Job *extra = job_from_json(t5.model, SHORT, false, &err);
    assert_refused(scheduler_submit(scheduler, extra, NULL, NULL, &err), err, ERR_BUSY,
                   "queue of 1");
    assert_load(scheduler, 2, 1);

    release_lane(&hold);
    assert_same_result(awaited(waiting), awaited(beside));
    awaited(hold.job);
    assert_load(scheduler, 0, 0);
    job_release(extra);
    job_release(waiting);
    job_release(beside);
    job_release(hold.job);
    scheduler_stop(scheduler);
}

static void a_released_job_gives_up_its_place(void **state)
{
    (void)state;
    Scheduler *scheduler = start_narrow(2, 1);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    Job *endless = submit_json(scheduler, t5.model,
                               "{\"input_ids\": [5], \"parameters\": {\"min_new_tokens\": 4096,"
                               "\"max_new_tokens\": 4096}}",
                               false);
    job_release(submit_json(scheduler, t5.model, SHORT, false));
    assert_load(scheduler, 2, 0);

    /* Had the endless job gone on, this one would have had to wait for the held stream to end. */
    Job *next = submit_marked(scheduler, t5.model, SHORT, &hold);
    job_release(endless);
    release_lane(&hold);
    awaited(next);
    assert_in_range(atomic_load(&hold.events_at_mark), 1, 6);
    job_release(next);
    job_release(hold.job);
    scheduler_stop(scheduler);
}

static void a_wide_request_is_not_overtaken_for_ever(void **state)
{
    (void)state;
    Scheduler *scheduler = start_narrow(3, 10);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 5);
    Job *wide = submit_json(scheduler, t5.model, WIDE, false);
    Job *narrow = submit_json(scheduler, t5.model, SHORT, false);
    assert_load(scheduler, 1, 2);
    release_lane(&hold);
    awaited(narrow);
    Error outcome;
    assert_true(job_is_done(wide, &outcome));
    job_release(wide);
    job_release(narrow);
    job_release(hold.job);
    scheduler_stop(scheduler);
}

static void another_model_takes_turns_with_a_full_one(void **state)
{
    (void)state;
    Checkpoint other = checkpoint_open("flan-t5", kernels_available(0));
    Scheduler *scheduler = start_narrow(1, 10);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    Job *blocked = submit_json(scheduler, t5.model, SHORT, false);
    Job *job = submit_marked(scheduler, other.model, SHORT, &hold);
    release_lane(&hold);
    awaited(job);
    assert_in_range(atomic_load(&hold.events_at_mark), 1, 5);
    job_release(job);
    job_release(blocked);
    job_release(hold.job);
    scheduler_stop(scheduler);
    checkpoint_close(&other);
}

static void memory_is_reserved_at_admission(void **state)
{
    (void)state;
    /* A token's keys and values take 320 bytes here, so 4,000 take over half of the budget. */
    SchedulerOptions options = simulated_options();
    options.memory_budget = 3 * MEBIBYTE;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    Job *waiting =
        submit_json(scheduler, t5.model,
                    "{\"input_ids\": [5], \"parameters\": {\"max_new_tokens\": 4000}}", false);
    assert_load(scheduler, 1, 1);

    Error err;
    Job *huge = job_from_json(
        t5.model,
        "{\"input_ids\": [5], \"parameters\": {\"max_new_tokens\": 4000, \"num_beams\": 2}}", false,
        &err);
    assert_refused(scheduler_submit(scheduler, huge, NULL, NULL, &err), err, ERR_INVALID,
                   "one request may have 2.2 MiB");
    release_lane(&hold);
    job_release(hold.job);
    awaited(waiting);
    job_release(waiting);
    job_release(huge);
    scheduler_stop(scheduler);
}

static void stopping_ends_every_job(void **state)
{
    (void)state;
    Scheduler *scheduler = start_narrow(1, 100);
    Job *jobs[100];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = submit_json(scheduler, t5.model,
                              "{\"input_ids\": [5], \"parameters\": {\"min_new_tokens\": 4096,"
                              "\"max_new_tokens\": 4096}}",
                              false);
    scheduler_stop(scheduler);
    Error outcome = {0};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_true(job_is_done(jobs[i], &outcome));
        job_release(jobs[i]);
    }
    assert_int_equal(outcome.code, ERR_UNAVAILABLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_more_than_the_queue_holds_is_refused),
        cmocka_unit_test(a_released_job_gives_up_its_place),
        cmocka_unit_test(a_wide_request_is_not_overtaken_for_ever),
        cmocka_unit_test(another_model_takes_turns_with_a_full_one),
        cmocka_unit_test(memory_is_reserved_at_admission),
        cmocka_unit_test(stopping_ends_every_job),
    };
    return cmocka_run_group_tests_name("scheduler", tests, load, unload);
}
